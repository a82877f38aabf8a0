import pytest

import arraygrad as ag

dask = pytest.importorskip("dask")


@pytest.fixture
def xp():
    return ag.namespace(pytest.importorskip("dask.array"))


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield
