"""The default method against other libraries: how soon it reaches their final error."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.data import load
from benchmarks.peers import recommenders
from benchmarks.peers.report import Row
from benchmarks.timing import SETTLE
from fastgmc import Bayes
from fastgmc.datasets import Dataset

PEERS = {
    "myFM": (recommenders.myfm, 10),
    "SMURFF": (recommenders.smurff, 10),
    "cmfrec": (recommenders.cmfrec, 3),
    "Surprise": (recommenders.surprise, 3),
}
DATA = {"ml100k": "ML-100K", "douban": "Douban", "ml1m": "ML-1M"}
WHOLE_CALL_TARGETS = {"ml100k": 3, "ml1m": 20}
# Ever longer chains, the same for every data set: rank, burn-in and samples.
CHAINS = [
    (0, 1, 2),
    (0, 2, 10),
    (15, 2, 2),
    (15, 3, 4),
    (15, 4, 8),
    (15, 6, 14),
    (15, 10, 25),
    (15, 15, 45),
    (15, 20, 100),
    (31, 20, 40),
    (31, 30, 90),
]
PLOT = Path("docs/figures/error_against_time.png")

Point = tuple[float, float]
"""Seconds to fit, and test RMSE."""


def libraries() -> Iterator[Row]:
    figure = Figure((12, 3.8), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, len(DATA)), DATA.items(), strict=True):
        data = load(name)
        chains = sorted(
            _measure(
                data,
                partial(
                    _ours,
                    method=Bayes(
                        rank=rank, burn_in=burn_in, n_samples=count, validation_fraction=0
                    ),
                ),
            )
            for rank, burn_in, count in CHAINS
        )
        default = _measure(data, _ours)
        front = [
            point for k, point in enumerate(chains) if all(point[1] < p[1] for p in chains[:k])
        ]
        axes.plot(*zip(*front, strict=True), ".-", color="k", label="fastgmc, shorter chains")
        axes.plot(*default, "k*", markersize=12, label="fastgmc, default")
        for peer, (fit, target) in PEERS.items():
            seconds, rmse = _measure(data, fit)
            axes.plot(seconds, rmse, "o", label=peer)
            ours = min((p[0] for p in [*chains, default] if p[1] <= rmse), default=np.inf)
            yield Row(
                f"Time to {peer}'s RMSE, {title}", ours, seconds, target, note=f"RMSE {rmse:.4f}"
            )
            if peer == "myFM" and name in WHOLE_CALL_TARGETS:
                work, note = f"Whole default call, {title}", f"against myFM; RMSE {default[1]:.4f}"
                yield Row(work, default[0], seconds, WHOLE_CALL_TARGETS[name], note=note)
        axes.set(title=title, xscale="log", xlabel="seconds to fit", ylabel="test RMSE")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    PLOT.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(PLOT, dpi=85)


def _ours(data: Dataset, **options) -> recommenders.Predictor:
    return partial(data.complete(progress=False, **options).predict, *data.test[:2])


def _measure(data: Dataset, fit: Callable[[Dataset], recommenders.Predictor]) -> Point:
    """The fastest of up to five fits within about a second, so that imports do not count."""
    time.sleep(SETTLE)
    times: list[float] = []
    while len(times) < 5 and (sum(times) < 1 or (len(times) < 2 and sum(times) < 5)):
        start = time.perf_counter()
        predict = fit(data)
        times.append(time.perf_counter() - start)
    errors = predict().clip(data.train[2].min(), data.train[2].max()) - data.test[2]
    return min(times), float(np.sqrt(np.mean(errors**2)))
