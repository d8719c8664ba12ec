"""Print the untuned test RMSE on the benchmark data sets, as the mean of three seeds."""

import argparse
import time

import numpy as np

from benchmarks.data import load

NAMES = "synthetic_netflix flixster douban yahoo_music ml100k ml1m filmtrust davis aqi36".split()  # noqa: SIM905


def cell(name: str, method: str) -> str:
    """RMSE, seconds to fit, and the share of test entries within their 90% interval."""
    data, results = load(name), []
    for seed in range(3):
        start = time.perf_counter()
        fit = data.complete(method=method, random_state=seed, progress=False)
        seconds = time.perf_counter() - start
        low, high = fit.predict_interval(*data.test[:2])
        results.append(
            (data.rmse(fit), seconds, np.mean((low <= data.test[2]) & (data.test[2] <= high)))
        )
    return "{:.4g}, {:.1f} s, {:.0%}".format(*np.mean(results, axis=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["auto", "sgmc-z", "sgmc"])
    parser.add_argument("--data", nargs="+", default=NAMES)
    args = parser.parse_args()
    print(f"| Data | {' | '.join(args.methods)} |\n|" + " --- |" * (1 + len(args.methods)))
    for name in args.data:
        print(f"| {name} | {' | '.join(cell(name, m) for m in args.methods)} |", flush=True)
