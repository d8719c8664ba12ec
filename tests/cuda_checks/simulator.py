"""Runs the CUDA kernels as Python, with warps of the real size, always in the same order.

Numba's own simulator has no warp operations, and its threads race for shared memory.
"""

from types import SimpleNamespace

import cupy
import numpy as np
from greenlet import getcurrent, greenlet

from fastgmc.kernels.cuda import numba_dense, numba_losses, target


class Pointer:
    """Unlike an array, it has no negative places."""

    def __init__(self, array):
        self.numbers = array.numbers.reshape(-1)

    def __getitem__(self, place):
        assert place >= 0
        return self.numbers[place]

    def __setitem__(self, place, value):
        assert place >= 0
        self.numbers[place] = value


def load(pointer, start, count):
    assert 0 <= start <= len(pointer.numbers) - count
    numbers = pointer.numbers[start : start + count]
    assert not numbers.ctypes.data % numbers.nbytes, "a GPU would stop at this address"
    return numbers


def shfl_xor_sync(mask, value, distance):
    return getcurrent().parent.switch((value, distance))


cuda = SimpleNamespace(
    gridDim=SimpleNamespace(x=0),
    blockIdx=SimpleNamespace(x=0),
    threadIdx=SimpleNamespace(x=0),
    local=SimpleNamespace(array=lambda shape, dtype: np.full(shape, np.nan, dtype)),
    shfl_xor_sync=shfl_xor_sync,
)


def run_warp(kernel, first, arguments):
    """Each thread runs to its next swap. Then all get their partners' values, and carry on."""
    threads = [greenlet(kernel) for _ in range(target.WARP)]
    inputs = [arguments] * target.WARP
    while True:
        offers = []
        for number, (thread, given) in enumerate(zip(threads, inputs, strict=True)):
            cuda.threadIdx.x = first + number
            offers.append(thread.switch(*given))
        if not any(offers):
            return
        assert all(offers), "a thread left while others swap"
        (distance,) = {distance for _, distance in offers}
        inputs = [(offers[number ^ distance][0],) for number in range(target.WARP)]


def loaded(_, kernel, real, device):
    def run(grid, block, arguments):
        cupy.counts["calls"] += 1
        arguments = [Pointer(x) if isinstance(x, cupy.ndarray) else x for x in arguments]
        cuda.gridDim.x = grid[0]
        for cuda.blockIdx.x in range(grid[0]):
            for first in range(0, block[0], target.WARP):
                run_warp(kernel, first, arguments)

    return run


def install(monkeypatch):
    monkeypatch.setattr(target, "loaded", loaded)
    monkeypatch.setattr(numba_losses, "load", load)
    for module in (target, numba_dense, numba_losses):
        for name, value in vars(module).items():
            if name == "cuda" or hasattr(value, "py_func"):
                monkeypatch.setattr(module, name, cuda if name == "cuda" else value.py_func)
