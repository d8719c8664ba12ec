"""The benchmark data sets, from the folder that FASTGMC_DATA names."""

import os
from pathlib import Path

import numpy as np
from scipy import sparse

from fastgmc.datasets import Dataset


def data_folder() -> Path:
    if "FASTGMC_DATA" not in os.environ:
        raise SystemExit("Set FASTGMC_DATA to the data folder; see docs/benchmarks.md.")
    return Path(os.environ["FASTGMC_DATA"])


def load(name: str, folder: Path | None = None) -> Dataset:
    with np.load((folder or data_folder()) / "benchmark" / f"{name}.npz") as file:
        shape = int(file["shape"][0]), int(file["shape"][1])
        train, test = (
            tuple(file[f"{part}_{column}"] for column in ("rows", "cols", "values"))
            for part in ("train", "test")
        )
        graphs = (
            sparse.csr_array((file[f"{g}_w"], (file[f"{g}_i"], file[f"{g}_j"])), (size, size))
            if f"{g}_w" in file
            else None
            for g, size in zip(("row_graph", "col_graph"), shape, strict=True)
        )
        return Dataset(shape, train, test, *graphs)
