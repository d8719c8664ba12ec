"""The scikit-learn imputer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import QUICK, hide, low_rank, smooth
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from tables import mixed_table, with_gaps

from fastgmc import Bayes, InputError, complete, graphs
from fastgmc.sklearn import GraphImputer

SHORT = Bayes(n_samples=20, burn_in=20, validation_fraction=0)
TRUTH, ROW_GRAPH, _ = smooth()
OBSERVED = hide(TRUTH, 0.3)
TABLE = hide(low_rank((40, 6)).astype(np.float32), 0.7).astype(float)
GAPS = np.isnan(TABLE)
PLACES = pd.DataFrame(np.random.default_rng(1).random((40, 2)))


def test_check_estimator():
    results = check_estimator(GraphImputer(SHORT), on_skip=None)
    assert len(results) > 30


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("rank", "noise"), [(3, 0.5), (12, 0.1)])
def test_unseen_rows_are_imputed_as_well_as_by_scikit_learn(rank, noise, rng):
    units = 10.0 ** rng.integers(-2, 3, 12)
    truth = rng.normal(size=(900, rank)) @ rng.normal(size=(rank, 12)) + noise * rng.normal(
        size=(900, 12)
    )
    observed = hide(truth, 0.75, seed=1)

    def error(imputer, scale=1):
        filled = imputer.fit(scale * observed[:600]).transform(scale * observed[600:]) / scale
        return np.sqrt(np.mean((filled - truth[600:]) ** 2))

    assert error(GraphImputer(), units) <= 1.005 * min(
        error(KNNImputer()), error(IterativeImputer())
    )


@pytest.mark.parametrize("labelled", [True, False])
def test_the_row_graph_survives_cross_validation(labelled, rng):
    places = pd.DataFrame(rng.random((150, 2))).add_prefix("site", axis=0)
    truth = pd.DataFrame(
        np.sin(places.to_numpy() @ rng.normal(0, 3, (2, 6))), places.index
    ).add_prefix("x")
    observed, target = truth.mask(rng.random(truth.shape) < 0.7), truth.sum(axis=1)
    graph = graphs.knn(places, 5) if labelled else lambda X: graphs.knn(places.loc[X.index], 5)
    pipeline = make_pipeline(GraphImputer(SHORT), Ridge()).set_output(transform="pandas")
    search = GridSearchCV(
        pipeline, {"graphimputer__row_graph": [None, graph]}, cv=3, error_score="raise"
    )
    assert search.fit(observed, target).best_index_ == 1
    filled = search.best_estimator_[0].transform(observed[:20])
    pd.testing.assert_frame_equal(filled.where(observed[:20].notna()), observed[:20])


def test_a_positional_row_graph_is_refused():
    with pytest.raises(InputError, match="would not survive"):
        GraphImputer(row_graph=ROW_GRAPH).fit(OBSERVED)


@pytest.mark.parametrize("constant", [0, 0.1, np.nan])
def test_a_column_that_never_varied_does_not_upset_the_imputer(constant):
    training = 100 + hide(TRUTH, 0.7)[:, :8]
    training[:, 0] = constant
    imputer = GraphImputer(SHORT).fit(training)
    filled = imputer.transform([[1, *(100 + TRUTH[0, 1:5]), np.nan, np.nan, np.nan], [np.nan] * 8])
    np.testing.assert_allclose(filled[0, 5:], 100 + TRUTH[0, 5:8], atol=0.3)
    assert filled[1, 0] == pytest.approx(np.nan_to_num(constant))
    np.testing.assert_array_equal(imputer.transform(training[:5]), imputer.transform(training)[:5])


def test_a_callables_labels_are_respected():
    frame = pd.DataFrame(OBSERVED).add_prefix("u", axis=0)
    filled = [
        GraphImputer(SHORT, row_graph=build).fit_transform(frame)
        for build in (
            lambda X: graphs.from_edges(X.index[:-1], X.index[1:]),
            lambda X: graphs.path(len(X)),
        )
    ]
    np.testing.assert_array_equal(*filled)


def marked(*markers):
    table = TABLE.copy()
    table[GAPS] = np.resize(markers, GAPS.sum())
    return table


@pytest.mark.parametrize(
    ("X", "markers"),
    [
        (marked(-999, -99, np.nan), [-999, -99]),
        (marked(-999, -99), {-999, -99}),
        (marked(-999, -99), frozenset([-999, -99])),
        (marked(-999, -99), np.array([-999, -99])),
        (marked(-999), (-999, None, pd.NA, np.nan)),
        (marked(np.inf, -np.inf), [np.inf, -np.inf]),
        (marked(-99.9).astype(np.float32), np.float64(-99.9)),
        (pd.DataFrame(marked(-99.9, 1e20)).astype({0: "float32", 1: "Float32"}), [-99.9, 1e20]),
        (TABLE, None),
        (TABLE, pd.NA),
        (TABLE, ()),
        (np.where(GAPS, pd.NA, TABLE), np.nan),
        (np.where(GAPS, None, TABLE).tolist(), np.nan),
        (pd.DataFrame(np.where(GAPS, pd.NA, TABLE)), np.nan),
        (pd.DataFrame(TABLE).convert_dtypes(), pd.NA),
        (pl.DataFrame(TABLE).fill_nan(None), None),
        (np.ma.array(marked(7), mask=GAPS), np.nan),
    ],
)
def test_gaps_are_read_as_by_complete(X, markers):
    imputer = GraphImputer(QUICK, missing_values=markers).fit(X[:30])
    expected = GraphImputer(QUICK).fit(TABLE[:30]).transform(TABLE)
    np.testing.assert_allclose(imputer.transform(X), expected, atol=1e-3)
    np.testing.assert_array_equal(
        complete(X, missing_values=markers, method=QUICK).to_dense(),
        complete(TABLE, method=QUICK).to_dense(),
    )


def test_a_value_next_to_a_marker_is_kept():
    X = marked(2**24 + 1)
    X[0] = 2**24
    assert (GraphImputer(QUICK, missing_values=2**24 + 1).fit_transform(X)[0] == 2**24).all()


@pytest.mark.parametrize("markers", ["?", [1, "NA"], {"a": 1}, 1j, [[1], [2, 3]], print])
def test_bad_markers_are_refused(markers):
    with pytest.raises(InputError, match="missing_values must be a number"):
        GraphImputer(QUICK, missing_values=markers).fit(TABLE)


@pytest.mark.parametrize("shape", [(178, 13), (60, 4), (30, 30)])
def test_a_table_without_gaps_is_fitted(shape, rng):
    table = low_rank(shape) + 0.1 * rng.normal(size=shape)
    imputer = GraphImputer().fit(table)
    np.testing.assert_array_equal(imputer.transform(table), table)
    later = table.copy()
    later[:, 0] = np.nan
    errors = imputer.transform(later)[:, 0] - table[:, 0]
    assert np.sqrt(np.mean(errors**2)) < np.sqrt(np.mean((table - table.mean()) ** 2))


NAMED = graphs.knn(PLACES.rename_axis("site"), 4)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("graph", "twin"),
    [
        (graphs.knn(PLACES, 4), NAMED),
        (pd.DataFrame(NAMED.adjacency.toarray()), NAMED),
        (lambda X: graphs.knn(PLACES, 4), NAMED),
        (
            lambda X: graphs.knn(PLACES.loc[X.index].reset_index(drop=True), 4),
            lambda X: graphs.knn(PLACES.loc[X.index].to_numpy(), 4),
        ),
    ],
)
def test_a_default_index_is_followed_through_cross_validation(graph, twin, shuffled):
    X = pd.DataFrame(TABLE).sample(frac=1, random_state=0) if shuffled else pd.DataFrame(TABLE)
    target = PLACES.loc[X.index, 0]
    pipelines = (make_pipeline(GraphImputer(QUICK, row_graph=g), Ridge()) for g in (graph, twin))
    found, expected = (cross_val_predict(p, X, target, cv=KFold(3)) for p in pipelines)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_default_index_is_not_guessed_at():
    frame, graph = pd.DataFrame(TABLE), graphs.knn(PLACES, 4)
    with pytest.raises(InputError, match="would be a guess"):
        GraphImputer(QUICK, row_graph=graph).fit(frame.add_prefix("u", axis=0))
    with pytest.raises(InputError, match="would be a guess"):
        GraphImputer(QUICK, row_graph=graph).fit(frame[:30]).transform(pd.DataFrame(TABLE[30:]))
    with pytest.raises(InputError, match="would be a guess"):
        GraphImputer(QUICK, col_graph=graphs.knn(PLACES[:6], 2)).fit(frame.add_prefix("x"))


def test_the_column_graph_follows_the_header():
    frame = pd.DataFrame(TABLE)[[3, 0, 5, 1, 4, 2]]
    found, expected = (
        GraphImputer(QUICK, col_graph=graphs.knn(places, 2)).fit_transform(frame)
        for places in (PLACES[:6], PLACES.loc[frame.columns].to_numpy())
    )
    np.testing.assert_allclose(found, expected, atol=1e-9)  # the edges are summed in another order


def test_a_callable_may_look_up_labels_that_repeat():
    """Training rows come back with other gaps, so they are new rows under known labels."""
    frame = pd.DataFrame(TABLE).sample(frac=1, random_state=0)
    again = frame[:10].mask(np.eye(10, 6, dtype=bool))
    found, expected = (
        GraphImputer(QUICK, row_graph=graph).fit(frame).transform(again)
        for graph in (lambda X: graphs.knn(PLACES.loc[X.index], 4), NAMED)
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("index", [pd.RangeIndex(20), pd.Index(np.arange(20) // 2)])
def test_a_callable_of_the_values_sees_every_row(index):
    def fill(form):
        imputer = GraphImputer(QUICK, row_graph=lambda X: graphs.knn(pd.DataFrame(X).fillna(0), 4))
        return imputer.fit(form(TABLE[:20])).transform(form(TABLE[20:]))

    np.testing.assert_allclose(fill(lambda X: pd.DataFrame(X, index)), fill(np.asarray))


def test_a_mixed_frame_is_imputed_as_by_complete():
    observed = with_gaps(mixed_table(300))
    imputer = GraphImputer().fit(observed[:250])
    expected = complete(observed[:250], validation="entries").fold_in(observed[250:]).filled()
    pd.testing.assert_frame_equal(imputer.transform(observed), expected)
    unseen = observed[:5].assign(site="south")
    assert (imputer.transform(unseen)["site"] == "south").all()


def test_sampling_gives_another_draw_at_each_call():
    observed = with_gaps(mixed_table(300))[["heat", "mass", "visits"]].astype(float)
    imputer = GraphImputer(sample_posterior=True, kinds={"visits": "count"}).fit(observed[:200])
    first, second = imputer.transform(observed), imputer.transform(observed)
    np.testing.assert_array_equal(first[:, :2] != second[:, :2], observed.isna().iloc[:, :2])
    np.testing.assert_array_equal(first[:, 2], first[:, 2].round())
    np.testing.assert_array_equal(first, imputer.fit(observed[:200]).transform(observed))
