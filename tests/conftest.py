import numpy as np
import pytest


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the backend tests on CUDA too")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        gpu = ["cuda"] if metafunc.config.getoption("gpu") else []
        metafunc.parametrize("backend", ["cython", "numba", *gpu])


@pytest.fixture
def rng():
    return np.random.default_rng(0)
