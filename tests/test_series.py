"""Series in time: the method, its intervals, forecasts, and the forms that series come in."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from problems import BRIEF, coverage, gap_rmse, hide, neighbours, rms
from scipy.signal import lfilter

import fastgmc
from fastgmc import InputError, TimeSeries, complete, graphs
from fastgmc.methods.series import imputation, windows
from fastgmc.methods.series.spectra import Folded, Stationary

HOURS = pd.date_range("2024-03-01", periods=1000, freq="h", tz="Europe/Paris", name="time")


def daily(rng, times=None, n=5, noise=0.1):
    """A cycle for each station, a drift that they share, and noise."""
    times = np.arange(1000) if times is None else np.asarray(times)
    drift = lfilter([0.05], [1, -0.95], rng.normal(size=(len(times), 1)), 0)
    waves = np.sin(times[:, None] * np.pi / 12 + np.arange(n))
    return 10 + waves + drift + noise * rng.normal(size=waves.shape)


def interpolated(observed):
    return pd.DataFrame(observed).interpolate(limit_direction="both").to_numpy()


@pytest.mark.parametrize("make", [lambda: Stationary(48, [8.0]), lambda: Folded((6, 8, 3))])
def test_a_spectrum_is_one_gaussian_and_its_gaps_get_their_conditional_means(make, rng):
    table, spectrum = rng.normal(size=(48, 3)).cumsum(axis=1).astype(np.float32), make()
    for _ in range(3):
        spectrum.learn(table)
    units = np.eye(144, dtype=np.float32).reshape(144, 48, 3)
    precision, root = (
        np.array([apply(unit).ravel() for unit in units], float)
        for apply in (spectrum.precision, spectrum.draw)
    )
    covariance = root.T @ root
    np.testing.assert_allclose(precision @ covariance, np.eye(144), atol=2e-3)
    local = np.broadcast_to(spectrum.local_variances, table.shape).ravel()
    np.testing.assert_allclose(local * precision.diagonal(), 1, atol=0.1)

    gaps = rng.random(144) < 0.3
    weights = np.linalg.solve(covariance[~gaps][:, ~gaps], table.ravel()[~gaps])
    found = imputation.conditional_means(spectrum, table, gaps.reshape(48, 3), 100).ravel()
    np.testing.assert_allclose(found[gaps], covariance[gaps][:, ~gaps] @ weights, atol=0.1)


@pytest.mark.parametrize("is_wide", [False, True])
def test_an_outage_of_all_stations_keeps_the_cycle(is_wide, rng):
    truth = daily(rng)
    observed = hide(truth, 0.9)
    observed[500:548] = np.nan
    path = graphs.path(1000)
    fit = complete(observed.T, None, path) if is_wide else complete(observed, path)
    estimates = fit.to_dense().T if is_wide else fit.to_dense()
    assert rms((estimates - truth)[500:548]) < 0.4
    assert list(fit.summary().cycles) == [24]
    assert "Cycles: 24 steps" in repr(fit.summary())


def test_days_that_are_alike_fill_each_other(rng):
    """Holidays follow no cycle, so only the folded model can use them."""
    hours, is_holiday = np.arange(24), rng.random(60) < 0.4
    shapes = np.array([np.exp(-((hours - peak) ** 2) / 4) for peak in (8, 13)])
    shapes += np.sin(hours * np.pi / 12)
    truth = shapes[is_holiday.astype(int)].reshape(-1, 1) * rng.uniform(1, 2, 8)
    truth += 0.1 * rng.normal(size=truth.shape)
    observed = np.where((rng.random((360, 1)) < 0.2).repeat(4, axis=0), np.nan, truth)
    plain, folded = (
        complete(observed, graphs.path(1440), method=TimeSeries(folding=x)) for x in (0, None)
    )
    assert gap_rmse(folded, truth, observed) < 0.95 * gap_rmse(plain, truth, observed)


def test_a_station_keeps_its_own_drift_through_an_outage(rng):
    common, own = rng.normal(size=(2000, 1)), 0.1 * rng.normal(size=(2000, 6)).cumsum(axis=0)
    truth = 3 * common + own
    observed = np.where((rng.random((200, 6)) < 0.1).repeat(10, axis=0), np.nan, truth)
    fit = complete(observed, graphs.path(2000), method="series")
    assert gap_rmse(fit, truth, observed) < 0.6  # the other stations' mean is off by 2 or more


def test_a_spike_does_not_drag_its_neighbours(rng):
    truth = daily(rng, noise=0.02)
    observed, spikes = hide(truth, 0.95), 3 * rng.choice(333, 9, replace=False)
    observed[spikes, 0] += 5
    observed[spikes + 1, 0] = observed[spikes, 1] = np.nan
    errors = complete(observed, graphs.path(1000)).to_dense() - truth
    assert np.abs(errors[spikes + 1, 0]).mean() < 0.3  # interpolation is off by 2.5
    assert np.abs(errors[spikes, 1]).mean() < 0.3


@pytest.mark.parametrize("length", [1, 2])
def test_a_wild_value_does_not_shift_its_series(length, rng):
    truth = daily(rng)
    observed = hide(truth, 0.8)
    observed[500 : 500 + length, 0] = -9999
    fit = complete(observed, graphs.path(1000), method="series", scales="shared")
    assert gap_rmse(fit, truth, observed) < 0.25
    is_held = np.isfinite(observed) & ((rng.random(truth.shape) < 0.1) | (observed < 0))
    unseen = complete(
        observed, graphs.path(1000), method="series", scales="shared", validation=is_held
    )
    assert gap_rmse(unseen, truth, observed) < 0.25


def test_a_flood_is_not_taken_for_spikes(rng):
    flood = 60 * np.exp(-(((np.arange(4000) - 2000) / 8) ** 2))[:, None]
    truth = daily(rng, np.arange(4000), n=3) + flood
    observed = hide(truth, 0.95)
    observed[1990:2010:4, 0] = np.nan
    errors = complete(observed, graphs.path(4000)).filled() - truth
    assert np.abs(errors[1990:2010]).max() < 3


@pytest.mark.parametrize("every", [3, 6])
def test_a_sensor_that_is_rarely_read_keeps_its_noise(every, rng):
    truth, rows = daily(rng), np.flatnonzero(np.arange(1000) % every)
    observed = truth.copy()
    observed[rows, 0] = np.nan
    fit = complete(observed, graphs.path(1000))
    assert gap_rmse(fit, truth, observed) < 0.16
    assert coverage(fit, rows, 0, truth[rows, 0]) > 0.7


def test_counts_keep_their_total(rng):
    truth = rng.poisson(np.exp(1.5 * (daily(rng, noise=0) - 9)))
    observed = hide(truth, 0.6)
    gaps, fit = np.isnan(observed), complete(observed, graphs.path(1000), method="series")
    assert fit.to_dense()[gaps].sum() == pytest.approx(truth[gaps].sum(), rel=0.06)


def test_irregular_stamps_with_a_long_break(rng):
    times = np.sort(rng.uniform(0, 1000, 1000))
    times[600:] += 24_000_011
    truth = daily(rng, times)
    observed = np.where((rng.random((50, 1)) < 0.2).repeat(20, axis=0), np.nan, truth)
    fit = complete(observed, graphs.path(times, periods=24), method="series")
    assert gap_rmse(fit, truth, observed) < 0.35


def test_windows_do_as_well_as_the_whole_even_where_a_station_is_dead(rng, monkeypatch):
    truth = daily(rng, np.arange(6000), n=4, noise=0.05)
    observed = hide(truth, 0.8)
    observed[2000:4500, 0] = np.nan
    whole = complete(observed, graphs.path(6000), method="series")
    monkeypatch.setattr(windows, "WINDOW", 1000)
    parts, again = (
        complete(observed, graphs.path(6000), method="series", n_threads=k) for k in (1, 3)
    )
    assert gap_rmse(parts, truth, observed) < 1.3 * gap_rmse(whole, truth, observed)
    np.testing.assert_allclose(parts.to_dense(), again.to_dense(), atol=1e-3)


def test_with_no_cycle_the_search_changes_nothing(rng):
    observed = hide(rng.normal(size=(400, 4)).cumsum(axis=0), 0.8)
    searched, off = (complete(observed, graphs.path(400, periods=x)) for x in (None, ()))
    assert searched.summary().cycles == {}
    np.testing.assert_array_equal(searched.to_dense(), off.to_dense())


@pytest.mark.parametrize("name", ["auto", "series", "bayes", "gp", "sgmc", "gmc"])
def test_intervals_widen_into_an_outage_and_past_the_end(name, rng):
    size = 4000 if name in ("auto", "series") else 900  # the growth is learned from outages
    observed = rng.normal(size=(size, 6)).cumsum(axis=0)
    for start in range(20, size - 100, 70):
        observed[start : start + 31, rng.choice(6, 2, replace=False)] = np.nan
    observed[-30:] = np.nan
    column = np.isnan(observed[20]).argmax()
    fit = complete(observed, graphs.path(size), method=name)
    low, high = fit.predict_interval([20, 35, size - 30, size - 1], column)
    edge, middle, next_step, last = high - low
    assert last > 1.1 * next_step
    assert middle > (1.5 if name in ("auto", "series") else 0.8) * edge


@pytest.mark.parametrize("name", ["auto", "sgmc"])
def test_intervals_widen_away_from_the_stations(name, rng):
    places = np.linspace(0, 1, 60)[:, None]
    truth = lfilter([1], [1, -0.5], rng.normal(size=(200, 4)), 0) @ np.sin(
        np.outer([2, 3, 5, 8], places) + 6 * rng.random((4, 1))
    )
    observed = hide(truth + 0.05 * rng.normal(size=truth.shape), 0.9)
    observed[:, 45:] = np.nan
    fit = complete(observed, graphs.path(200), neighbours(places, 3), method=name, value_range=None)
    low, high = fit.predict_interval(np.arange(200)[:, None], [45, 59])
    near, far = (high - low).mean(axis=0)
    assert far > 1.2 * near


@pytest.mark.parametrize("how", ["a longer graph", "fold_in", "fold_in after saving", "positions"])
def test_steps_past_the_end_are_a_forecast(how, rng, tmp_path):
    truth = daily(rng, HOURS.hour)
    past, ahead = pd.DataFrame(hide(truth, 0.9), HOURS)[:950], HOURS[950:]
    if how == "a longer graph":
        fit = complete(past, graphs.path(HOURS))
    elif how == "positions":
        fit, ahead = complete(past.to_numpy()[750:], graphs.path(200)), np.arange(200, 250)
        fit = fit.fold_in(row_graph=graphs.path(250))
    else:
        fit = complete(past, graphs.path(past.index))
        if how == "fold_in after saving":
            fit.save(tmp_path / "fit")
            fit = fastgmc.load(tmp_path / "fit")
        fit = fit.fold_in(row_graph=graphs.path(HOURS))
    cells = np.array(list(ahead))[:, None], np.arange(5)
    assert rms(fit.predict(*cells) - truth[950:]) < 0.45
    assert coverage(fit, *cells, truth[950:], 0.99) > 0.6  # one drift moves all the stations


def test_a_folded_forecast_follows_the_latest_hour_and_widens(rng):
    walks = pd.DataFrame(hide(rng.normal(size=(1000, 4)).cumsum(axis=0), 0.95), HOURS)
    fit = complete(walks[:900], graphs.path(HOURS[:900]))
    for step in range(900, 960):  # their labels say where they go
        fit = fit.fold_in(walks[step : step + 1])
    fit = fit.fold_in(walks[960:] * np.nan)
    latest = interpolated(walks[:960])[-1]
    assert rms(fit.predict(HOURS[960], np.arange(4)) - latest) < 2
    low, high = fit.predict_interval(HOURS[[960, 999]], 0)
    assert high[1] - low[1] > 2 * (high[0] - low[0])


@pytest.mark.parametrize("is_folded", [False, True])
def test_a_forecast_keeps_a_trend(is_folded, rng):
    truth = daily(rng) + 0.1 * np.arange(1000)[:, None]
    past = pd.DataFrame(hide(truth, 0.9), HOURS.tz_convert("UTC"))
    path = graphs.path(past.index)
    fit = complete(past[:950], graphs.path(past.index[:950]) if is_folded else path)
    fit = fit.fold_in(row_graph=path) if is_folded else fit
    assert list(fit.summary().cycles) == [24]
    assert rms(fit.to_dense()[950:] - truth[950:]) < 0.6  # the last day again is off by 3.8


@pytest.mark.parametrize(
    "labels",
    [
        pd.period_range("2024-01", periods=1000, freq="h"),
        pd.bdate_range("2020-01-01", periods=1000),
        pd.date_range("1940-01-01", periods=1000, freq="MS"),
    ],
)
def test_new_steps_are_placed_by_any_labels_of_time(labels, rng):
    truth = daily(rng)
    frame = pd.DataFrame(hide(truth, 0.9), labels)
    fit = complete(frame[:950], graphs.path(950), method="series").fold_in(frame[950:] * np.nan)
    assert rms(fit.to_dense()[950:] - truth[950:]) < 0.45


def test_folded_steps_fill_each_other_and_move_the_forecast(rng):
    truth = rng.normal(size=(1000, 4)).cumsum(axis=0)
    frame = pd.DataFrame(hide(truth, 0.7), HOURS)
    fit = complete(frame[:800], graphs.path(HOURS[:800])).fold_in(row_graph=graphs.path(HOURS))
    errors = fit.fold_in(frame[800:990]).filled().to_numpy() - truth
    assert rms(errors[800:990]) < 1.2 * rms((interpolated(frame) - truth)[800:990])
    assert rms(errors[990]) < 3


def test_a_station_that_is_folded_in_keeps_its_own_level(rng):
    truth = daily(rng)
    fit = complete(hide(truth, 0.9), graphs.path(1000), method="series")
    new = truth[:, :1] + 5
    assert rms(fit.fold_in(hide(new, 0.3)).to_dense()[:, -1:] - new) < 0.4


def test_a_series_comes_back_as_one(rng, tmp_path):
    series = pd.Series(hide(daily(rng, n=1), 0.8)[:, 0], HOURS, name="load")
    fit = complete(series, graphs.path(HOURS), validation=series.notna() & (HOURS.day == 9))
    pd.testing.assert_series_equal(fit.filled().where(series.notna()), series)
    assert not fit.filled().isna().any()
    later = fit.fold_in(pd.Series([7.0], [HOURS[-1] + HOURS.freq])).filled()
    assert (later.name, later.iloc[-1]) == ("load", 7)
    fit.save(tmp_path / "fit", include_data=True)
    loaded = fastgmc.load(tmp_path / "fit").filled()
    pd.testing.assert_series_equal(loaded, fit.filled(), check_freq=False)


@pytest.fixture
def array(rng):
    stations = {"station": list("abcde"), "height": ("station", np.arange(5.0))}
    coordinates = {"time": HOURS[:300].tz_localize(None), **stations}
    values = hide(daily(rng), 0.8)[:300]
    return xr.DataArray(values, coordinates, ("time", "station"), "heat", {"units": "K"})


@pytest.mark.parametrize(
    "changed",
    [lambda x: x, lambda x: x.T, lambda x: x.sel(station="b"), lambda x: x.drop_vars("station")],
)
def test_an_xarray_comes_back_with_its_coordinates(array, changed):
    array = changed(array)
    pair = graphs.path(array.time), None
    fit = complete(array, *pair[:: 1 if array.dims[0] == "time" else -1], method=BRIEF["bayes"])
    for result in (fit.filled(), fit.filled_interval()[0], fit.draws(1)[0]):
        xr.testing.assert_identical(result.where(array.notnull()), array)
        assert result.notnull().all()


def test_an_xarray_grows_and_is_saved(array, tmp_path):
    fit = complete(array[:280], graphs.path(array.time[:280])).fold_in(array[280:])
    xr.testing.assert_identical(fit.filled().where(array.notnull()), array)
    fit.save(tmp_path / "fit", include_data=True)
    xr.testing.assert_equal(
        fastgmc.load(tmp_path / "fit").filled(), fit.filled().drop_vars("height")
    )


def test_more_dimensions_are_shown_how_to_stack(array):
    both = xr.concat([array, 100 * array], pd.Index(["heat", "rain"], name="variable"))
    with pytest.raises(InputError, match=r"data.stack\(series=\['variable', 'station'\]\)"):
        complete(both)
    with pytest.raises(InputError, match="one of its variables"):
        complete(array.to_dataset())
    filled = complete(both.stack(series=["variable", "station"]), graphs.path(array.time)).filled()
    assert filled.unstack().sizes == both.sizes


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_graph_of_stations_serves_each_variable_in_its_own_units(order, rng):
    places = pd.DataFrame(np.linspace(0, 1, 12), [f"S{k}" for k in range(12)])
    fields = {
        name: pd.DataFrame(level + size * daily(rng, n=1)[:300] * (1 + places.T / 9).to_numpy())
        for name, level, size in (("heat", 0, 1), ("pressure", 1000, 3))
    }
    truth = pd.concat(fields, axis=1).rename(columns=lambda k: f"S{k}", level=1)
    truth = truth.reorder_levels(order, axis=1)
    is_new = truth.columns.get_level_values(order[1]) == "S5"
    observed = truth.loc[:, ~is_new].mask(rng.random((300, 22)) < 0.1)
    fit = complete(observed, graphs.path(300), graphs.knn(places, 2))
    new = truth.loc[:, is_new]
    assert rms((fit.filled()[new.columns] - new) / new.std()) < 0.3


def test_what_the_method_cannot_take_is_named(rng):
    observed = hide(daily(rng), 0.8)
    with pytest.raises(InputError, match="one path"):
        complete(observed, method="series")
    with pytest.raises(InputError, match="no weights"):
        complete(observed, graphs.path(1000), method="series", weights=rng.random((1000, 1)))
    with pytest.raises(InputError, match="from 0 to 1"):
        TimeSeries(folding=2)


@pytest.mark.parametrize("shape", [(3, 1), (4, 9), (30, 2)])
@pytest.mark.parametrize("size", [0, 1e-200, 1, 1e100])
def test_tiny_constant_and_extreme_series_stay_finite(shape, size, rng):
    observed = size * rng.normal(size=shape)
    observed[1, 0] = np.nan
    fit = complete(observed, graphs.path(shape[0]), method="series", scales="shared")
    assert np.isfinite(fit.filled_interval()).all()


def test_options_passed_back_give_the_same_fit(rng):
    observed, path = hide(daily(rng), 0.8), graphs.path(1000)
    fit = complete(observed, path)
    again, alone = (complete(observed, path, method=x) for x in (fit.method, replace(fit.method)))
    np.testing.assert_array_equal(again.filled_interval(), fit.filled_interval())
    assert rms(alone.to_dense() - fit.to_dense()) < 0.1


def test_a_series_is_drawn_with_its_band(rng):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    frame = pd.DataFrame(hide(daily(rng), 0.9), HOURS, list("abcde"))
    frame.iloc[100:150, 3] = frame.iloc[300:400, 3] = np.nan
    fit = complete(frame, graphs.path(HOURS), method="series")
    ax = fastgmc.plot.series(fit, steps=slice(50, 200))
    filled, measured = (line.get_ydata() for line in ax.lines)
    assert (ax.get_title(), len(ax.collections)) == ("d", 1)
    np.testing.assert_array_equal(measured, frame["d"][50:200])
    np.testing.assert_allclose(filled[50:100], fit.filled()["d"][100:150])
    pyplot.close(ax.figure)
