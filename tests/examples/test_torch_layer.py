import pytest

pytest.importorskip("torch")

from examples import torch_layer


def test_the_network_learns_to_aim():
    misses = torch_layer.main(["--iterations", "150"])
    assert misses[-1] < misses[0] / 10
