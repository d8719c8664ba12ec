"""Print the untuned test RMSE on the benchmark data sets, as the mean of three seeds."""

import argparse
import time

import numpy as np

from benchmarks.data import load

NAMES = "synthetic_netflix flixster douban yahoo_music ml100k ml1m filmtrust davis aqi36".split()  # noqa: SIM905


def cell(name: str, method: str) -> str:
    data, start = load(name), time.perf_counter()
    errors = [data.rmse(data.complete(method=method, random_state=seed)) for seed in range(3)]
    return f"{np.mean(errors):.4g} ({(time.perf_counter() - start) / 3:.2g} s)"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["auto", "sgmc-z", "sgmc"])
    parser.add_argument("--data", nargs="+", default=NAMES)
    args = parser.parse_args()
    print(f"| Data | {' | '.join(args.methods)} |\n|" + " --- |" * (1 + len(args.methods)))
    for name in args.data:
        print(f"| {name} | {' | '.join(cell(name, m) for m in args.methods)} |", flush=True)
