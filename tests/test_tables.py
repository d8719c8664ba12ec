"""Columns of their own kind, in frames: what goes in, and what comes back."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import BRIEF, QUICK
from tables import KINDS, NUMBERS, mixed_table, relative_errors, with_gaps

import fastgmc
from fastgmc import InputError, InputWarning, complete, graphs, tune

TABLE = mixed_table(2000)
OBSERVED = with_gaps(TABLE)
GAPS = OBSERVED.isna()
SMALL = OBSERVED[:200]


@pytest.fixture(scope="module")
def fit():
    return complete(OBSERVED)


def as_polars(frame):
    columns = {name: [None if pd.isna(x) else x for x in frame[name].tolist()] for name in frame}
    return pl.DataFrame(
        columns,
        dict.fromkeys(frame) | {"grade": pl.Enum(TABLE["grade"].cat.categories.tolist())},
    )


def test_kinds_are_inferred(fit):
    assert (fit.summary().kinds, fit.summary().scales) == (KINDS, "columns")


def test_every_column_beats_its_mean_or_its_mode(fit):
    filled = fit.filled()
    assert relative_errors(filled, TABLE, OBSERVED, [*NUMBERS, "smokes"]).max() < 0.95
    for name in ("grade", "site"):
        right = (filled[name] == TABLE[name])[GAPS[name]].mean()
        assert right > 0.08 + TABLE[name].value_counts(normalize=True).max()


def test_the_frame_keeps_its_labels_its_values_and_the_dtypes_that_fit(fit):
    filled = fit.filled()
    assert not filled.isna().any(axis=None)
    assert filled.dtypes.to_dict() == TABLE.dtypes.to_dict() | {
        "visits": "Float64",
        "smokes": "Float64",
    }
    pd.testing.assert_frame_equal(filled.mask(GAPS).astype(OBSERVED.dtypes), OBSERVED)


def test_a_column_without_gaps_keeps_any_dtype():
    whole = {"n": np.arange(200, dtype="int16") % 7, "on": np.arange(200) % 3 == 0}
    frame = SMALL[["heat", "mass"]].astype("float32").assign(**whole)
    assert complete(frame).filled().dtypes.equals(frame.dtypes)


def test_polars_gives_the_same(fit):
    frame = as_polars(OBSERVED)
    filled = complete(frame).filled()
    assert filled.schema == dict(frame.schema) | {"visits": pl.Float64, "smokes": pl.Float64}
    assert filled["site"].to_list() == fit.filled()["site"].tolist()
    np.testing.assert_allclose(filled["dose"], fit.filled()["dose"])


def test_polars_text_labels_the_rows_only_if_it_is_distinct():
    frame = as_polars(SMALL).select("site", "heat", "mass")
    fit = complete(frame)
    assert fit.shape == (200, 3)
    assert fit.fold_in(frame.drop_nulls("site").unique("site")).shape == (203, 3)
    named = frame.insert_column(0, pl.Series("person", SMALL.index.tolist()))
    assert complete(named).probabilities("site").columns == ["person", "east", "north", "west"]


def test_intervals_hold_in_each_column_and_stay_in_its_range(fit):
    low, high = fit.filled_interval(0.9)
    for name in [*NUMBERS, "smokes", "grade"]:
        truth = TABLE[name] if name == "grade" else TABLE[name].astype(float)
        held = (low[name] <= truth) & (truth <= high[name])
        assert held[~GAPS[name]].all()
        assert 0.83 < held[GAPS[name]].mean() <= (0.96 if name in NUMBERS[:3] else 1)
    assert low[["dose", "visits", "smokes"]].min(axis=None) >= 0
    assert high["smokes"].max() <= 1
    assert ((low["site"] <= TABLE["site"]) & (TABLE["site"] <= high["site"]))[
        GAPS["site"]
    ].mean() > 0.85
    rows = TABLE.index[GAPS["dose"]]
    np.testing.assert_allclose(fit.predict_interval(rows, "dose")[1], high["dose"][rows])


@pytest.mark.parametrize("name", ["smokes", "grade", "site"])
def test_probabilities_are_calibrated_and_informed(fit, name):
    chances = fit.probabilities(name)[GAPS[name]]
    truth = TABLE[name][GAPS[name]].to_numpy()[:, None] == chances.columns.to_numpy()
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(chances.mean(), truth.mean(axis=0), atol=0.08)
    assert np.mean(np.log(chances.to_numpy()[truth])) > 0.05 + truth.mean(0) @ np.log(truth.mean(0))


def test_a_binary_estimate_is_its_probability(fit):
    np.testing.assert_allclose(
        fit.probabilities("smokes")[True], fit.predict(TABLE.index, "smokes"), atol=2e-3
    )


@pytest.mark.parametrize("method", BRIEF)
def test_every_method_takes_the_table(method):
    fit = complete(SMALL, method=BRIEF[method])
    assert relative_errors(fit.filled(), TABLE[:200], SMALL).max() < 1.5
    assert fit.filled_interval()[0][["dose", "visits", "smokes"]].min(axis=None) >= 0
    np.testing.assert_allclose(fit.probabilities("grade").sum(axis=1), 1)
    assert fit.draws(1)[0].dtypes.equals(SMALL.dtypes)


def test_integer_categoricals_are_no_quantities(rng):
    code = rng.choice([10, 20, 30], 400)
    frame = pd.DataFrame(
        {"code": pd.Categorical(code), "y": (code == 20) + 0.1 * rng.normal(size=400)}
    )
    observed = frame.mask(np.arange(800).reshape(400, 2) % 7 == 0)
    for fit in (complete(observed), complete(observed.astype(float), kinds={"code": "category"})):
        assert set(fit.filled()["code"]) == {10, 20, 30}
        assert (fit.filled()["y"] - frame["y"]).abs().max() < 0.5


def test_kinds_and_bounds_by_column():
    fit = complete(
        SMALL, kinds={"visits": "ordinal", "mass": "real"}, value_range={"dose": (40, 60)}
    )
    assert fit.summary().kinds == KINDS | {"visits": "ordinal", "mass": "real"}
    assert fit.probabilities("visits").shape[1] == SMALL["visits"].nunique()
    for frame in (fit.filled(), *fit.filled_interval(), *fit.draws(1)):
        assert frame["dose"][SMALL["dose"].isna()].between(40, 60).all()


def test_a_marker_is_not_taken_for_a_label():
    marked = SMALL.assign(dose=SMALL["dose"].fillna(0)).drop(columns=["visits", "smokes"])
    found = complete(marked, missing_values=0).filled()
    pd.testing.assert_frame_equal(found, complete(SMALL[marked.columns]).filled())


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"id": list(SMALL.index)}, {}, "Column 'id' .* ids or free text"),
        (
            {"note": [f"seen on day {k % 150}" for k in range(200)]},
            {},
            "Column 'note' .* free text",
        ),
        ({"age": ["?", *map(str, range(199))]}, {}, "Column 'age' .* but also '\\?'"),
        ({"age": ["n/a", *range(199)]}, {}, "Column 'age' .* but also 'n/a'"),
        ({"day": pd.date_range("2024", periods=200)}, {}, "Column 'day'"),
        ({"list": [[1, 2]] * 200}, {}, "Column 'list'"),
        ({}, {"kinds": {"heat": "positive"}}, "Column 'heat' holds -"),
        ({}, {"kinds": {"dose": "count"}}, "Column 'dose' holds fractions"),
        ({}, {"kinds": {"visits": "binary"}}, "Column 'visits' does not hold two"),
        ({}, {"kinds": {"site": "ordinal"}}, "Column 'site' .* ordered categorical"),
        ({}, {"kinds": {"Heat": "real"}}, "'Heat' and 'heat' are different"),
        ({}, {"kinds": "text"}, "kinds must be one of"),
        ({}, {"value_range": {"dose": (2, 1)}}, "low < high"),
        ({}, {"scales": "shared"}, "Column 'site' is a category"),
        ({}, {"scales": True}, "scales must be one of"),
    ],
)
def test_what_cannot_be_modelled_is_named(changes, options, message):
    with pytest.raises(InputError, match=message):
        complete(SMALL.assign(**changes), method=QUICK, **options)


def test_a_quantity_has_no_probabilities(fit):
    with pytest.raises(InputError, match="'dose' is \"positive\", so it has no levels"):
        fit.probabilities("dose")


def test_an_empty_column_is_not_filled_from_other_units():
    with pytest.warns(InputWarning, match="such as 'none', have no values"):
        fit = complete(SMALL.assign(none=np.nan))
    for frame in (fit.filled(), *fit.filled_interval(), *fit.draws(1)):
        assert frame.columns[frame.isna().any()].tolist() == ["none"]
        assert frame["none"].isna().all()
    pd.testing.assert_frame_equal(fit.filled().drop(columns="none"), complete(SMALL).filled())


def test_an_empty_column_takes_its_neighbours_units():
    twin = graphs.from_edges(["mass"], ["twin"])
    filled = complete(SMALL.assign(twin=np.nan), None, twin).filled()
    assert abs(filled["twin"].mean() - 4000) < 500


def test_new_rows_are_as_good_as_fitted_ones_however_they_come(fit, tmp_path):
    complete(OBSERVED[:1500]).save(tmp_path / "fit")
    loaded, late = fastgmc.load(tmp_path / "fit"), OBSERVED[1500:]
    together = loaded.fold_in(late[late.columns[::-1]])
    apart = loaded.fold_in(late[NUMBERS]).fold_in(late.drop(columns=NUMBERS))
    np.testing.assert_allclose(apart.to_dense(), together.to_dense(), rtol=1e-3, atol=1e-5)
    estimates = pd.DataFrame(together.to_dense(), TABLE.index, TABLE.columns)[1500:]
    errors = [relative_errors(x, TABLE[1500:], late) for x in (estimates, fit.filled()[1500:])]
    assert (errors[0] < 1.1 * errors[1]).all()
    rows = late.index[late["mass"].isna()]
    low, high = together.predict_interval(rows, "mass")
    assert TABLE["mass"][rows].between(low, high).mean() > 0.77


def test_a_new_level_is_kept_and_a_new_column_has_its_own_units(fit):
    grown = fit.fold_in(SMALL[:1].rename({"p0": "new"}).assign(site="south"))
    assert grown.filled().loc["new", "site"] == "south"
    pounds = (1e6 * TABLE[["mass"]]).rename(columns={"mass": "again"})
    filled = fit.fold_in(pounds[::2]).filled()
    assert (
        np.sqrt(np.mean((filled["again"] - pounds["again"])[1::2] ** 2))
        < 0.7 * pounds["again"].std()
    )
    with pytest.raises(InputError, match="'other' of observed is a new category"):
        fit.fold_in(TABLE[["site"]].rename(columns={"site": "other"}))


def test_saving_keeps_everything(fit, tmp_path):
    fit.save(tmp_path / "fit", include_data=True)
    loaded = fastgmc.load(tmp_path / "fit")
    assert loaded.summary() == fit.summary()
    for ask in (
        lambda x: x.filled(),
        lambda x: x.filled_interval()[0],
        lambda x: x.probabilities("site"),
        lambda x: x.draws(1)[0],
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(fit))


def test_choices_pass_back_and_a_warm_start_may_have_other_levels(fit):
    pd.testing.assert_frame_equal(complete(OBSERVED, method=fit.method).filled(), fit.filled())
    later = SMALL[SMALL["site"] != "west"][SMALL.columns[::-1]]
    for method in ("auto", "bayes"):
        filled = complete(later, method=method, warm_start=fit).filled()
        assert relative_errors(filled, TABLE.loc[later.index], later).mean() < 1


def test_tune_scores_in_standard_deviations():
    found = tune.search(SMALL, method="copula", grid={"shrinkage": [1e6, 1]}, folds=3)
    assert found.best.shrinkage == 1
    assert 0.5 < found.results[0].rmse < 0.9 < found.results[1].rmse < 1.1
    with pytest.raises(InputError, match="units of their own"):
        tune.cross_validate(SMALL, split="cols")


def test_a_category_is_held_out_whole(rng):
    """Or its other levels would give the answer away, and noise would seem to be predicted."""
    frame = pd.DataFrame({"x": rng.normal(size=500), "y": rng.choice(list("abcd"), 500)})
    assert complete(with_gaps(frame)).summary().gaps["scattered"].rmse > 0.55


def test_rankings_and_factors_are_in_the_callers_columns(fit):
    assert fit.top_k("p0", 1, exclude=())[0] == ["mass"]
    assert fit.similar("dose", 1)[0] == ["grade"]
    product = fit.row_factors @ fit.col_factors[1]
    assert np.corrcoef(product, TABLE["mass"])[0, 1] > 0.8
    assert product.mean() == pytest.approx(4000, rel=0.05)


def test_an_ordered_column_gets_its_likeliest_level_and_not_the_middle_one(rng):
    answers = pd.Categorical.from_codes(
        rng.choice(3, 400, p=[0.48, 0.04, 0.48]), ["no", "maybe", "yes"], True
    )
    observed = with_gaps(pd.DataFrame({"answer": answers, "x": rng.normal(size=400)}))
    assert "maybe" not in set(complete(observed).filled()["answer"][observed["answer"].isna()])


def test_unused_levels_change_nothing():
    few = SMALL.astype({"site": "category"})
    many = few.assign(site=few["site"].cat.add_categories([f"z{k:04}" for k in range(1500)]))
    fit = complete(many)
    np.testing.assert_array_equal(fit.to_dense(), complete(few).to_dense())
    assert fit.draws(1)[0]["site"].nunique() == 3


def test_rare_levels_share_one_estimate_by_their_counts(rng):
    towns = np.where(rng.random(200) < 0.5, SMALL["site"], rng.integers(60, size=200).astype(str))
    chances = complete(SMALL.assign(town=pd.Categorical(towns))).probabilities("town")
    shares = pd.Series(towns).value_counts(normalize=True)
    np.testing.assert_allclose(chances.mean()[shares.index], shares, atol=0.05)
    assert (chances > 0).all(axis=None)


def test_bounds_hold_for_levels_too():
    drawn = complete(SMALL, value_range={"visits": (0, 2)}).draws(1)[0]["visits"]
    assert drawn[SMALL["visits"].isna()].max() <= 2


def test_binned_and_arrow_columns_come_back_and_save(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    coded = pd.ArrowDtype(arrow.dictionary(arrow.int8(), arrow.string()))
    frame = SMALL[["heat", "site"]].astype({"site": coded}).assign(bin=pd.cut(SMALL["mass"], 3))
    complete(frame).save(tmp_path / "fit", include_data=True)
    filled = fastgmc.load(tmp_path / "fit").filled()
    assert filled["bin"].dtype == frame["bin"].dtype
    assert set(filled["site"]) == set(TABLE["site"])
