"""A stand-in for the parts of CuPy that the backend uses, as strict as CuPy is.

Its arrays are not NumPy's, do not turn into them, and do not mix with them. It counts the work
sent to the device, and keeps a pool of memory that can run out.
"""

import weakref
from collections import Counter
from types import SimpleNamespace

import numpy as np

counts = Counter()
"""Of the "calls" that would launch a kernel, and the "fetches" that would wait for the device."""
card = SimpleNamespace(capability="90", status=0, capacity=2**30, used=0, peak=0, limit=0)


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        self.status = status


def _release(n_bytes):
    card.used -= n_bytes


def _allocated(host):
    if card.used + host.nbytes > (card.limit or card.capacity):
        raise OutOfMemoryError(f"Out of memory allocating {host.nbytes:,} bytes")
    card.used += host.nbytes
    card.peak = max(card.peak, card.used)
    weakref.finalize(host, _release, host.nbytes)
    return ndarray(host)


def _plain(x):
    if isinstance(x, tuple):
        return tuple(map(_plain, x))
    if isinstance(x, np.ndarray | list):
        raise TypeError(f"Unsupported type {type(x)}")
    return x.numbers if isinstance(x, ndarray) else x


def _forwarded(name):
    def method(self, *args, **options):
        result = getattr(self.numbers, name)(*_plain(args), **options)
        if isinstance(result, np.ndarray) and result.base is not None and name in VIEWS:
            return ndarray(result)
        counts["calls"] += 1
        if result is None or result is self.numbers:
            return None if result is None else self
        return _allocated(np.array(result, order="C"))

    return method


class ndarray:
    __array_ufunc__ = None  # so that NumPy's operators defer to ours, which refuse
    device = SimpleNamespace(id=0)

    def __init__(self, numbers):
        self.numbers = numbers

    def __getattr__(self, name):
        if name not in ("dtype", "flags", "ndim", "shape", "size"):
            raise AttributeError(name)
        return getattr(self.numbers, name)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __len__(self):
        return len(self.numbers)

    def __float__(self):
        return float(self.get())

    @property
    def T(self):
        return ndarray(self.numbers.T)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.numbers.ctypes.data)

    def get(self):
        counts["fetches"] += 1
        return self.numbers.copy()

    def set(self, host):
        assert (host.dtype, host.shape) == (self.dtype, self.shape)
        self.numbers[...] = host


VIEWS = ("__getitem__", "ravel")
_OPERATORS = [f"{side}{op}" for op in ("add", "sub", "mul", "truediv") for side in ("", "r", "i")]
for _name in [
    *VIEWS,
    *(f"__{name}__" for name in (*_OPERATORS, "pow", "abs", "setitem")),
    *("argsort", "clip", "copy", "dot", "fill", "mean", "sum", "take"),
]:
    setattr(ndarray, _name, _forwarded(_name))


def empty(shape, dtype):
    """Poisoned, so that a number that no kernel wrote shows."""
    return _allocated(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else -1, dtype))


def zeros(shape, dtype):
    counts["calls"] += 1
    return _allocated(np.zeros(shape, dtype))


def array(source, dtype=None, order="C"):
    counts["calls"] += 1
    return _allocated(np.array(getattr(source, "numbers", source), dtype, order=order))


def asarray(source, dtype=None, order="C"):
    is_ready = isinstance(source, ndarray) and source.flags.c_contiguous
    return source if is_ready and (dtype or source.dtype) == source.dtype else array(source, dtype)


def get_default_memory_pool():
    return SimpleNamespace(
        free_bytes=lambda: 0, used_bytes=lambda: card.used, get_limit=lambda: card.limit
    )


def _device_count():
    if card.status:
        raise CUDARuntimeError(card.status)
    return 1


cuda = SimpleNamespace(
    Device=lambda: SimpleNamespace(id=0, compute_capability=card.capability),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDeviceCount=_device_count,
        memGetInfo=lambda: (card.capacity - card.used, card.capacity),
    ),
)
