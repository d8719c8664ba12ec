"""Every fit behind the papers' tables and figures."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.data import load
from benchmarks.paper_settings import TABLE_5
from fastgmc import GMC, SGMC, datasets
from fastgmc.methods.sgmc.levels import effective_levels

METHODS = ("dmf", "sgmc", "sgmc-z")
SEEDS = range(5)
COLD_USERS, COLD_RATINGS = (50, 100, 150, 200, 300, 400, 500), (1, 5, 10)
FACTORS = (0.01, 0.1, 1, 10, 100)  # on Table 5's mu and rho
RESOLUTIONS = (25, 50, 100, 200, 400, 800, 1682, 4000)
OBSERVED, WRONG_EDGES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4), (0, 0.1, 0.2, 0.3)
GMC_VARIANTS = {"low rank": GMC(use_graphs=False), "graphs": GMC(nuclear=0), "both": GMC()}

# Where the paper's size would take over 15 minutes on two cores.
# Where Q is not trained, a cut column basis could not even hold the films' means.
LOWERED = {("ml1m", "dmf"): (1000, 1000), ("ml1m", "sgmc"): (300, 3706)}
SWEEP_RESOLUTION = 200
STALLS_FROM_PROJECTION = ("ml100k", "ml1m", "synthetic_ml100k")
SMALL = 200  # data sets or resolutions up to this size are cheap enough to try both starts


class Sources:
    """Reads Monti's sets from ``<folder>/raw/monti`` or, with no folder, downloads them."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.load = cache(self._load)

    def has(self, name: str) -> bool:
        return name != "ml1m" or bool(self.folder and (self.folder / "benchmark/ml1m.npz").exists())

    def _load(self, name: str, seed: int = 0) -> datasets.Dataset:
        if name == "ml1m":
            return load(name, self.folder)
        if name == "flixster_users":
            return replace(self.load("flixster"), col_graph=None)
        if name == "synthetic_ml100k":
            return datasets.band_limited(self.load("ml100k"), random_state=seed)
        return datasets.load_monti(name, self.folder and self.folder / "raw" / "monti")


class Experiment(NamedTuple):
    """One number. `key` starts with the kind of experiment, and then says which."""

    key: tuple

    def run(self, sources: Sources) -> float:
        data, candidates = _KINDS[self.key[0]](sources, *self.key[1:])
        fits = [data.complete(method=method, progress=False) for method in candidates]
        if len(fits) > 1:
            fits.sort(key=lambda fit: min(record.validation_rmse for record in fit.history))
        return data.rmse(fits[0])


def experiments(sources: Sources) -> Iterator[Experiment]:
    rows = [row for row in TABLE_5 if sources.has(row[0])]
    keys = [
        *(("table", *row, 0) for row in rows if row[0] != "synthetic_ml100k"),
        *product(["table"], ["synthetic_ml100k"], METHODS, SEEDS),
        *product(["cold"], METHODS, COLD_USERS, COLD_RATINGS),
        *product(["weights"], METHODS[1:], FACTORS, FACTORS),
        *product(["resolution"], METHODS[:2], RESOLUTIONS),
        *product(["gmc"], ["low rank"], [0], OBSERVED, SEEDS[:3]),
        *product(["gmc"], ["graphs", "both"], WRONG_EDGES, OBSERVED, SEEDS[:3]),
    ]
    return map(Experiment, keys)


def settings(name: str, method: str, at_most: int | None = None) -> SGMC:
    """Table 5's objective under our optimiser. A lower resolution keeps every level's weight."""
    options = replace(
        TABLE_5[name, method],
        optimizer="accelerated",
        learning_rate=None,
        max_iter=3000,
        refit=False,
    )
    if at_most is None:
        return options
    levels = options.zoomout and effective_levels(
        options.zoomout, options.resolution, (at_most,) * 2
    )
    return replace(options, resolution=at_most, zoomout=levels)


def _table(sources: Sources, name: str, method: str, seed: int):
    data = sources.load(name, seed) if seed else sources.load(name)
    options = settings(name, method)
    options = replace(options, resolution=LOWERED.get((name, method), options.resolution))
    starts = ["identity"] if name in STALLS_FROM_PROJECTION else ["projection"]
    if min(max(data.shape), max(options.resolution)) <= SMALL:
        starts = ["identity", "projection"]
    return data, [replace(options, init=init) for init in starts]


def _cold(sources: Sources, method: str, users: int, ratings: int):
    data = datasets.cold_start_split(sources.load("ml100k"), users, ratings)
    # Cut short, DMF's identity start would ignore all but the first rows and columns.
    return data, [settings("ml100k", method, None if method == "dmf" else SWEEP_RESOLUTION)]


def _weights(sources: Sources, method: str, mu_factor: float, rho_factor: float):
    options = settings("ml100k", method, SWEEP_RESOLUTION)
    mu, rho = mu_factor * options.dirichlet[0], rho_factor * options.diagonalization[0]
    return sources.load("ml100k"), [replace(options, dirichlet=mu, diagonalization=rho)]


def _resolution(sources: Sources, method: str, resolution: int):
    return sources.load("ml100k"), [settings("ml100k", method, resolution)]


def _gmc(sources: Sources, variant: str, wrong_edges: float, observed: float, seed: int):
    data = datasets.communities(observed=observed, wrong_edges=wrong_edges, random_state=seed)
    return data, [GMC_VARIANTS[variant]]


_KINDS = {
    "table": _table,
    "cold": _cold,
    "weights": _weights,
    "resolution": _resolution,
    "gmc": _gmc,
}
