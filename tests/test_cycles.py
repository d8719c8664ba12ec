"""Finding cycles, and naming them."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from problems import hide
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from fastgmc import InputError, graphs
from fastgmc.inputs.problem import read_inputs
from fastgmc.linalg.harmonics import Profile
from fastgmc.model.cycles import find_rhythm


def rhythm_of(observed, graph=None):
    inputs = read_inputs(observed, graphs.path(len(observed)) if graph is None else graph)
    return find_rhythm(inputs.data, 0, inputs.sides[0].clock)


def periods_of(observed, graph=None):
    return [cycle.period for cycle in rhythm_of(observed, graph).cycles]


def wave(times, period):
    return np.sin(2 * np.pi * times / period)


def sensors(shape_at, times, rng):
    """Four of them, out of step, with noise, drift and gaps."""
    values = np.column_stack([shape_at(times + lag) for lag in range(4)])
    noise, drift = rng.normal(size=(2, *values.shape))
    return hide(values + 0.2 * noise + 0.02 * drift.cumsum(axis=0), 0.8)


@pytest.mark.parametrize(
    ("shape_at", "n_steps", "periods"),
    [
        (lambda t: wave(t, 24), 200, [24]),
        (lambda t: 3 * np.exp(-((t % 24 - 8) ** 2) / 3) + 3 * (t % 24 == 19), 1000, [24]),
        (lambda t: (1 + wave(t, 24)) * (1 + (t % 168 < 120)), 3000, [24, 168]),
        (lambda t: wave(t, 12.42) + wave(t, 25.82), 3000, [12.42, 25.82]),
        (lambda t: 3 * wave(t, 365.25) + (t % 7 > 4), 3000, [7, 365.25]),
        (lambda t: 2 * wave(t, 365.25) + (t % 7 > 4), 2500, [7, 365.25]),
    ],
)
def test_cycles_are_found_through_noise_drift_and_gaps(shape_at, n_steps, periods, rng):
    assert periods_of(sensors(shape_at, np.arange(n_steps), rng)) == pytest.approx(periods, 0.02)


def test_a_share_is_that_of_the_variance(rng):
    values = 2**0.5 * wave(np.arange(5000), 30)[:, None] + 3**0.5 * rng.normal(size=(5000, 6))
    ((period, share),) = rhythm_of(hide(values, 0.7)).cycles
    assert (period, share) == (30, pytest.approx(0.25, abs=0.03))


WITHOUT_CYCLES = {
    "noise": lambda e: e,
    "walk": lambda e: e.cumsum(axis=0),
    "trend": lambda e: e.cumsum(axis=0).cumsum(axis=0),
    "drift": lambda e: lfilter([1], [1, -0.9], e, 0),
    "smooth": lambda e: gaussian_filter1d(e, len(e) / 30, axis=0),
    "skewed": lambda e: np.exp(lfilter([0.3], [1, -0.97], e, 0)),
    "rare": lambda e: 1.0 * (e > 2),
}


@pytest.mark.parametrize("kind", WITHOUT_CYCLES)
@pytest.mark.parametrize("shape", [(60, 1), (500, 4), (3000, 30)])
def test_no_cycle_is_found_where_there_is_none_even_if_the_gaps_have_one(kind, shape, rng):
    observed = hide(WITHOUT_CYCLES[kind](rng.normal(size=shape)), 0.8)
    assert periods_of(observed) == []
    observed[np.arange(shape[0]) % 24 < 8] = np.nan
    assert periods_of(observed) == []


def test_irregular_stamps_in_any_order(rng):
    times = rng.uniform(0, 1500, 1500)
    observed = hide(wave(times[:, None] + np.arange(3), 24) + rng.normal(0, 0.3, (1500, 3)), 0.8)
    (period,) = periods_of(observed, graphs.path(times))
    assert period * np.median(np.diff(np.sort(times))) == pytest.approx(24, 0.01)


@pytest.mark.parametrize("is_local", [False, True])
def test_a_cycle_may_keep_to_the_wall_clock_or_to_the_sun(is_local, rng):
    hours = pd.date_range("2024-01-01", periods=5000, freq="h", tz="Europe/Paris")
    times = hours.hour.to_numpy() if is_local else np.arange(5000)
    frame = pd.DataFrame(sensors(lambda t: wave(t, 24), times, rng), hours)
    rhythm = rhythm_of(frame, graphs.path(hours))
    assert (rhythm.cycles[0].period, len(rhythm.cycles), rhythm.is_local) == (24, 1, is_local)


def test_months_are_even_steps(rng):
    months = pd.date_range("1990-01-01", periods=300, freq="MS")
    frame = pd.DataFrame(sensors(lambda t: wave(t, 12) + t / 5, np.arange(300), rng), months)
    assert periods_of(frame, graphs.path(months)) == [12]
    assert periods_of(frame, graphs.path(months, periods=12)) == [12]


HALF_HOURS = pd.date_range("2024-01-01", periods=400, freq="30min")


@pytest.mark.parametrize(
    ("steps", "named", "periods"),
    [
        (400, [48, 6], [6, 48]),
        (400, (), []),
        (np.arange(400) / 2, 24, [48]),
        (HALF_HOURS, ["1D", timedelta(hours=3)], [6, 48]),
        (HALF_HOURS, 48, [48]),
        (pd.Series(HALF_HOURS), np.timedelta64(1, "D"), [48]),
    ],
)
def test_named_periods_replace_the_search(steps, named, periods, rng):
    frame = pd.DataFrame(sensors(lambda t: wave(t, 17), np.arange(400), rng), HALF_HOURS)
    assert periods_of(frame, graphs.path(steps, periods=named)) == periods


@pytest.mark.parametrize(
    ("steps", "named", "message"),
    [
        (9, "1D", "no time stamps"),
        (9, -3, "periods"),
        (9, 1, "shorter than two"),
        (HALF_HOURS, "monthly", "fixed lengths"),
        (HALF_HOURS, np.timedelta64(1, "M"), "fixed lengths"),
    ],
)
def test_wrong_periods_are_refused(steps, named, message):
    with pytest.raises(InputError, match=message):
        graphs.path(steps, periods=named)


def test_a_profile_is_the_mean_of_each_phase(rng):
    times, signals = np.arange(7000), rng.normal(size=(7000, 2))
    known = rng.random(signals.shape) < 0.6
    expected = np.ma.array(signals, mask=~known).reshape(-1, 7, 2).mean(axis=0)
    found = Profile.fit(times, signals, known, 7).at(np.arange(7))
    np.testing.assert_allclose(found, expected, atol=1e-3)
