"""The CUDA backend against PyTorch on the same GPU. It needs no data folder."""

from collections.abc import Iterator

import cupy
import torch

from benchmarks.paper_settings import TABLE_5
from benchmarks.peers import pytorch
from benchmarks.peers.report import Row
from benchmarks.timing import median_seconds, step_seconds, taking_turns
from fastgmc import datasets, kernels


def gpu() -> Iterator[Row]:
    card = torch.cuda.get_device_name()
    data = datasets.ratings((100_000, 20_000), 10_000_000)
    entries = kernels.Entries(data.train, shape=data.shape, backend="cuda")
    for width in (32, 128):
        factors = [cupy.random.standard_normal((size, width), "float32") for size in data.shape]
        # Both sides return the loss as a float, which waits for the device.
        baseline = pytorch.masked_residual(data, *factors, device="cuda")
        times = taking_turns([lambda f=factors: kernels.masked_residual(entries, *f), baseline])
        yield Row(f"Masked residual, 10M entries, width {width}", *times, 2, note=card)

    for name, shape, count in (("flixster", (3000, 3000), 23_556), ("ml100k", (943, 1682), 80_000)):
        data, method = datasets.ratings(shape, count), TABLE_5[name, "sgmc-z"]
        baseline = median_seconds(pytorch.paper_step(data, method, device="cuda"))
        ours = step_seconds(data, method, backend="cuda")
        yield Row(f"SGMC-Z step, Table 5, the size of {name}", ours, baseline, 20, note=card)
