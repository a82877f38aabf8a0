import numpy as np
import pytest
from scipy.spatial.distance import pdist

from examples import lennard_jones


@pytest.mark.parametrize("backend", ["numpy", "jax.numpy", "array_api_strict", "torch"])
def test_four_atoms_form_a_tetrahedron_with_every_pair_at_the_bottom_of_its_well(backend):
    pytest.importorskip(backend)
    value, positions = lennard_jones.main(["--atoms", "4", "--backend", backend])
    assert positions.__array_namespace__().__name__ == f"arraygrad.{backend.partition('.')[0]}"
    assert value == pytest.approx(-6, abs=1e-10)
    np.testing.assert_allclose(pdist(positions.tolist()), 2 ** (1 / 6), atol=1e-6)
