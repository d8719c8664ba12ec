"""Find a GPU that works, or say what is missing. Then allocate and launch on it."""

from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from fastgmc.errors import BackendError
from fastgmc.kernels.protocol import Array

INSTALL = 'Install fastgmc\'s cuda extra: pip install ".[cuda]" in its source folder'
NO_DRIVER, NO_DEVICE = (34, 35), 100  # CUDA runtime error codes
OLDEST_CARD = 75  # compute capability 7.5: CUDA 13 compiles for nothing older


class CudaContext:
    """CuPy and the kernels, on the device that is current. The base of `CudaBackend`."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype, self.xp = dtype, _working_cupy()
        try:
            from fastgmc.kernels.cuda import numba_dense, numba_losses, target

            target.load_compiler()
        except (AttributeError, ImportError) as error:
            raise BackendError(
                f"numba-cuda does not work with NumPy {np.__version__} and this Numba ({error}). "
                f"{INSTALL}; it picks versions that work together."
            ) from error
        self.target, self.dense, self.losses = target, numba_dense, numba_losses
        self.lanes: int = target.WARP
        self.device: int = self.xp.cuda.Device().id

    def array(self, host: np.ndarray) -> Array:
        dtype = np.int32 if host.dtype.kind in "iu" else self.dtype
        return self.xp.asarray(np.asarray(host, dtype, order="C"))

    def adopt(self, array: Array) -> Array:
        array = self.xp.asarray(array, self.dtype, order="C")
        is_ready = array.device.id == self.device and not array.data.ptr % self.target.LOAD_BYTES
        return array if is_ready else self.xp.array(array)

    def empty(self, *shape: int) -> Array:
        return self.xp.empty(shape, self.dtype)

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, self.dtype)

    def blocks_for(self, size: int) -> int:
        """The grid of a kernel whose threads stride over so many items."""
        return min(-(-size // self.target.BLOCK), self.target.MAX_BLOCKS)

    def on_items(self, kernel: Any, size: int, *arguments: Any) -> None:
        """Launch a kernel whose first argument is the number of items to stride over."""
        self.launch(kernel, self.blocks_for(size), size, *arguments)

    def on_warps(self, kernel: Any, count: int, *arguments: Any) -> None:
        """Launch a kernel whose first argument is the number of warps that have work."""
        self.launch(kernel, -(-count * self.lanes // self.target.BLOCK), count, *arguments)

    def launch(self, kernel: Any, blocks: int, *arguments: Any) -> None:
        if not blocks:
            return
        typed = []
        for argument, (number, is_pointer) in zip(
            arguments, self.target.c_types(kernel, self.dtype), strict=True
        ):
            # The kernel sees only an address, and would read any other array as garbage.
            assert not is_pointer or (argument.dtype == number and argument.flags.c_contiguous)
            typed.append(argument if is_pointer else number.type(argument))
        run = self.target.loaded(self.xp, kernel, self.dtype, self.device)
        run((blocks,), (self.target.BLOCK,), tuple(typed))


def _working_cupy() -> ModuleType:
    if missing := [name for name in ("numba_cuda", "cupy") if not find_spec(name)]:
        raise BackendError(f'backend="cuda" needs {" and ".join(missing)}. {INSTALL}.')
    try:
        import cupy
    except ImportError as error:
        raise BackendError(f'backend="cuda" cannot import CuPy. {INSTALL}.') from error
    if cause := _why_unusable(cupy):
        raise BackendError(f'backend="cuda" cannot run: {cause}. backend="auto" needs no GPU.')
    return cupy


def _why_unusable(cupy: ModuleType) -> str | None:
    try:
        cupy.cuda.runtime.getDeviceCount()
        capability = int(cupy.cuda.Device().compute_capability)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if error.status in NO_DRIVER:
            return "the NVIDIA driver is missing, or too old. Install release 580 or later"
        if error.status == NO_DEVICE:
            return "there is no NVIDIA GPU here, or CUDA_VISIBLE_DEVICES hides it"
        return f"CUDA failed to start ({error})"
    if capability < OLDEST_CARD:
        return (
            f"this GPU has compute capability {capability / 10}, "
            f"and CUDA 13 needs {OLDEST_CARD / 10} or more"
        )
    return None
