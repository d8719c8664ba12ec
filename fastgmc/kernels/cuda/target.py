"""Numba's CUDA target, which only this module imports: what kernels are made of, and their build.

A kernel is a plain function of pointers and numbers, whose annotations are its C types. Numba
compiles it, and CuPy launches it: on CuPy's current stream, and far sooner than Numba would.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Annotated, Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import cuda, from_dtype
from numba.cuda import types
from numba.cuda.descriptor import cuda_target
from numba.cuda.extending import intrinsic

Real: TypeAlias = Annotated[Any, "real"]
Reals: TypeAlias = Annotated[Any, "real*"]
Doubles: TypeAlias = Annotated[Any, "float64*"]
Indices: TypeAlias = Annotated[Any, "int32*"]
Offsets: TypeAlias = Annotated[Any, "int64*"]
Count: TypeAlias = Annotated[int, "int64"]
Kernel: TypeAlias = Callable[..., None]

ZERO, ONE = np.float32(0), np.float32(1)  # a Python number would make float32 arithmetic double
LOAD_BYTES = 16  # the most that a thread loads at once

WARP, WARP_BITS, BLOCK = 32, 5, 128
MAX_BLOCKS = 2048  # of a kernel whose threads stride over `items`: enough to fill a large card

inlined = cuda.jit(device=True, inline="always")


@intrinsic
def load(typing: Any, pointer: Any, start: Any, count: Any) -> Any:
    """A constant `count` of numbers, in one instruction. They must be aligned to their size."""
    if not isinstance(count, types.IntegerLiteral):
        return None  # Numba then asks again, with the constant
    numbers = types.UniTuple(pointer.dtype, count.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(pointer.dtype), len(numbers))
        address = builder.bitcast(builder.gep(args[0], [args[1]]), vector.as_pointer())
        loaded = builder.load(address, align=len(numbers) * pointer.dtype.bitwidth // 8)
        lanes = [builder.extract_element(loaded, ir.IntType(32)(k)) for k in range(len(numbers))]
        return context.make_tuple(builder, numbers, lanes)

    return numbers(pointer, types.int64, count), build


@inlined
def swap(value: Any, bit: int) -> Any:
    """The value of the thread whose number differs from this one's in that bit."""
    return cuda.shfl_xor_sync(0xFFFFFFFF, value, 1 << bit)


@inlined
def items(count: int) -> range:
    """This thread's share of ``range(count)``. Neighbouring threads get neighbouring items."""
    first = np.int64(cuda.blockIdx.x) * BLOCK + cuda.threadIdx.x
    return range(first, count, np.int64(cuda.gridDim.x) * BLOCK)


@inlined
def warp_and_thread() -> tuple[Any, Any]:
    """This warp's number in the grid, and this thread's in the warp."""
    thread = np.int64(cuda.blockIdx.x) * BLOCK + cuda.threadIdx.x
    return thread >> WARP_BITS, thread & (WARP - 1)


@inlined
def total(value: Any, low_bit: int, high_bit: int) -> Any:
    """The sum over the threads whose numbers differ only in these bits, in each of them."""
    for bit in range(low_bit, high_bit):
        value += swap(value, bit)
    return value


@cache
def load_compiler() -> None:
    """Numba does this for the first kernel; doing it early shows a clash of versions early."""
    cuda_target.target_context.refresh()


@cache
def c_types(kernel: Kernel, real: np.dtype) -> list[tuple[np.dtype, bool]]:
    """For each argument, the type of its numbers, and whether it is a pointer to them."""
    names = [x.__metadata__[0] for x in kernel.__annotations__.values() if x is not None]
    return [(np.dtype(x.rstrip("*").replace("real", real.name)), x.endswith("*")) for x in names]


def signature(kernel: Kernel, real: np.dtype) -> tuple[Any, ...]:
    return tuple(
        types.CPointer(from_dtype(number)) if is_pointer else from_dtype(number)
        for number, is_pointer in c_types(kernel, real)
    )


@cache
def loaded(cupy: Any, kernel: Kernel, real: np.dtype, device: int) -> Callable[..., None]:
    """The kernel on the current `device`, as a function of (grid, block, arguments)."""
    # Numba files its cache by name. Two processes can mix up the variants that share one.
    variant = FunctionType(kernel.__code__, kernel.__globals__, closure=kernel.__closure__)
    variant.__qualname__ = f"{kernel.__qualname__}_{real.name}"
    dispatcher = cuda.jit(variant)
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        dispatcher.enable_caching()
    compiled = dispatcher.compile(signature(kernel, real))
    module = cupy.cuda.Module()
    module.load(bytes(compiled.library.get_cubin().code))
    return module.get_function(compiled.entry_name)
