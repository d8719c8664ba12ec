"""Compile every kernel for a real GPU. This checks the types, which the simulator cannot."""

from inspect import isfunction

import numpy as np
import pytest
from numba import cuda

from fastgmc.kernels.cuda import numba_dense, numba_losses, target

pytestmark = pytest.mark.parametrize("real", [np.float32, np.float64])


def ptx(kernel, real):
    target.load_compiler()
    code, _ = cuda.compile_ptx(kernel, target.signature(kernel, np.dtype(real)), cc=(7, 5))
    assert ".entry" in code
    assert "atom." not in code
    if real is np.float32:  # a stray Python float would make the arithmetic double
        assert not any(f"{op}.f64" in code for op in ("add", "mul", "div.rn", "fma.rn"))
    return code


@pytest.mark.parametrize("zoomout", [False, True])
@pytest.mark.parametrize("depth", [1, 4, 82])
def test_gradient(real, depth, zoomout):
    code = ptx(numba_losses.gradient_kernel(real, depth, zoomout, depth == 4), real)
    assert "shfl.sync.bfly" in code
    if depth <= 4:
        assert "ld.local" not in code, "a narrow row should stay in registers"
        assert f"ld.global.{'v4.f32' if real is np.float32 else 'v2.f64'}" in code


def test_the_other_kernels(real):
    kernels = [
        function
        for module in (numba_dense, numba_losses)
        for function in vars(module).values()
        if isfunction(function) and function.__module__ == module.__name__
    ]
    assert len(kernels) >= 9
    for kernel in kernels:
        ptx(kernel, real)
