"""Fill the gaps of a table under a `Spectrum`, and learn the spectrum while doing so.

Learning is stochastic expectation and maximisation: draw the gaps, then learn from the full table.
Drawing, unlike taking means, leaves the gaps as rough as the rest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastgmc.linalg.gridding import bridged, roughness
from fastgmc.methods.series.spectra import Spectrum

# Of conjugate gradients. A draw starts from the last one, so what few steps leave is still a draw.
DRAW_STEPS, MEAN_STEPS, REDUCTION = 12, 120, 1e-5
SPIKE = 8.0  # times its step's usual surprise, from which a value is noise and is left out
LEAST_TYPICAL = 0.3  # surprise of a series, in the model's deviations
RECURRING = 12  # like spikes in a series, from which more are expected in its gaps
PRIOR_VALUES = 3  # of the usual surprise, that those of one step are averaged with


class Filled(NamedTuple):
    """Tables of one shape.

    Attributes
    ----------
    means : ndarray
        In the gaps, and for each known value as the rest predict it.
    departures : ndarray
        Of one draw from those means: in a known cell, of its own value from what that draw says.
    """

    means: np.ndarray
    departures: np.ndarray


def fill(
    spectrum: Spectrum,
    table: np.ndarray,
    cyclic: np.ndarray,
    n_lessons: int,
    rng: np.random.Generator,
    go_on: Callable[[float], bool],
) -> Filled:
    """`table` has NaN for gaps, and `cyclic` is roughly the part of it that repeats.

    `go_on` gets the mean squared surprise after each lesson, and may end them early.
    """
    gaps = np.isnan(table)
    guess = cyclic + bridged(table - cyclic, ring=len(table))
    if spectrum.n_lessons:  # a draw is then better to learn from than the guess
        drawn = _draw(spectrum, guess, gaps, rng)
    else:  # from a smooth start, a series that is rarely read would seem to have no noise
        drawn = guess + gaps * roughness(table - cyclic) * rng.standard_normal(
            table.shape, np.float32
        )
    for _ in range(n_lessons):
        spectrum.learn(drawn)
        surprises = spectrum.precision(drawn) * np.sqrt(spectrum.local_variances) * ~gaps
        spikes = _spikes(surprises, gaps)
        gaps, guess = gaps | spikes, guess - spikes * surprises * np.sqrt(spectrum.local_variances)
        drawn = _draw(spectrum, drawn, gaps, rng)
        misses = surprises**2 * spectrum.local_variances
        if not go_on(float(misses.sum() / max(np.count_nonzero(~gaps), 1))):
            break
    means = conditional_means(spectrum, guess, gaps, MEAN_STEPS)
    means -= spectrum.precision(means) * spectrum.local_variances * ~gaps
    known, own = ~np.isnan(table), spectrum.precision(drawn) * spectrum.local_variances
    departures = np.where(gaps, np.where(known, table, drawn) - means, own)
    return Filled(means + _mean_of_spikes(departures * (known & gaps), known), departures)


def _mean_of_spikes(spikes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Of each series, as far as they keep coming and point one way, as showers do."""
    totals, squares = spikes.sum(axis=0, dtype=float), np.square(spikes, dtype=float).sum(axis=0)
    proven = np.maximum(1 - RECURRING * squares / (totals**2 + 1e-30), 0)
    return (proven * totals / np.maximum(known.sum(axis=0), 1)).astype(np.float32)


def _draw(
    spectrum: Spectrum, start: np.ndarray, gaps: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Of the gaps given the rest: a draw of the whole, moved to meet the known values."""
    prior = spectrum.draw(rng.standard_normal(start.shape, np.float32))
    return prior + conditional_means(spectrum, start - prior, gaps, DRAW_STEPS)


def conditional_means(
    spectrum: Spectrum, start: np.ndarray, gaps: np.ndarray, max_steps: int
) -> np.ndarray:
    """`start`, with the values in the gaps that make the whole table likeliest."""
    table, mask = start.copy(), gaps.astype(np.float32)
    scaling, residual = mask * spectrum.local_variances, -spectrum.precision(start)
    direction = scaled = scaling * residual
    size = first_size = float(np.vdot(residual, scaled))
    for _ in range(max_steps):
        if size <= REDUCTION * first_size:
            break
        image = spectrum.precision(direction)
        if not (curvature := float(np.vdot(direction, image))) > 0:
            break
        table += size / curvature * direction
        residual -= size / curvature * image
        scaled = scaling * residual
        size, earlier = float(np.vdot(residual, scaled)), size
        direction = scaled + size / earlier * direction
    return table


def _spikes(surprises: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """A spike makes its neighbours surprising too, so only the worst of them counts.

    Where a whole step is surprising, something has really happened.
    """
    sizes, counts = np.abs(surprises), (~gaps).sum(axis=1, keepdims=True)
    # Until they are found, spikes swell their series' variance, which this undoes.
    typical = 1.25 * sizes.sum(axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    sizes = sizes / typical.clip(LEAST_TYPICAL, 1).astype(np.float32)
    squares = np.minimum(sizes, SPIKE / 2) ** 2
    others = squares.sum(axis=1, keepdims=True) - squares
    usual = (others + PRIOR_VALUES) / (np.maximum(counts - 1, 0) + PRIOR_VALUES)
    beside = np.maximum(np.roll(sizes, 1, axis=0), np.roll(sizes, -1, axis=0))
    # A change of level surprises the values on both sides of it alike.
    return (
        (sizes > SPIKE * np.sqrt(np.maximum(usual, 1)))
        & (sizes > 1.2 * beside)
        & (sizes == sizes.max(axis=1, keepdims=True))
    )
