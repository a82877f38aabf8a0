import pytest

from arraygrad._compiler.targets.cuda import grid_kernels, mapping, schedule, serial_kernels


@pytest.fixture
def small_chip(monkeypatch):
    """Limits so low that small arrays take the paths of huge ones: many trips, spills, splits."""
    for module, name, value in [
        (mapping, "MAX_GRID", 3),
        (mapping, "FULL_GRID", 24),
        (mapping, "_MAX_TERMS", 1),
        (mapping, "_MIN_TERMS", 1),
        (grid_kernels, "FULL_GRID", 3),
        (grid_kernels, "SHARED_BYTES", 2048),
        (grid_kernels, "_TILE_SIZE", 512),
        (serial_kernels, "SHARED_BYTES", 256),
        (serial_kernels, "_MAX_DIRECT_CALLS", 2),
        (schedule, "_SMALL", 64),
        (schedule, "_LONG_ROW", 1024),
        (schedule, "_MAX_FUNCTIONS", 4),
    ]:
        monkeypatch.setattr(module, name, value)
