import numpy as np
import pytest


@pytest.fixture(params=["cython", "numba"])
def backend(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
