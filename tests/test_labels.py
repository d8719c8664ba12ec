import datetime
import pickle
import uuid

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import QUICK, hide, smooth, triplets
from scipy import sparse
from scipy.spatial.distance import cdist

import fastgmc
from fastgmc import InputError, InputWarning, complete, graphs
from fastgmc.inputs.problem import read_inputs

TRUTH, GRAPH, _ = smooth((20, 12))
OBSERVED = hide(TRUTH, 0.6)
ROWS, COLS, VALUES = triplets(OBSERVED)
USERS = np.array([f"u{k:02}" for k in range(20)], object)
FILMS = 10 * np.arange(1, 13)
LONG = {"user": USERS[ROWS].tolist(), "film": FILMS[COLS], "rating": VALUES}
EDGES = graphs.from_edges(*(USERS[index] for index in GRAPH.nonzero()))
EXPECTED = complete(OBSERVED, GRAPH, method=QUICK).to_dense()


def columns(frame):
    return frame["user"], frame["film"], frame["rating"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(LONG).sample(frac=1, random_state=0),
        pd.DataFrame(LONG).convert_dtypes(),
        pd.DataFrame(LONG).astype({"user": "category", "film": "category"}),
        pl.DataFrame(LONG).reverse(),
        pl.DataFrame(LONG).with_columns(pl.col("user").cast(pl.Categorical)),
    ],
)
def test_long_frames(frame):
    fit = complete(columns(frame), EDGES, method=QUICK)
    np.testing.assert_array_equal(fit.to_dense(), EXPECTED)
    np.testing.assert_array_equal(fit.row_labels, USERS)
    np.testing.assert_allclose(
        fit.predict(["u03", "u01"], np.array([20, 10])), EXPECTED[[3, 1], [1, 0]]
    )
    assert len(fit.predict(frame["user"], frame["film"])) == len(frame)
    assert type(fit.filled()) is type(frame)


LABELS = {
    "floats": pd.Index(np.arange(20) / 2),
    "huge": pd.Index([2**63 + k for k in range(20)]),
    "times": pd.date_range("2020-03-28", periods=20, freq="3h", tz="Europe/Paris", name="when"),
    "dateutil": pd.date_range("2020-01-01", periods=20, tz="dateutil/Europe/Paris"),
    "nanoseconds": pd.date_range("2020-01-01", periods=20, freq="ns"),
    "dates": pd.Index([datetime.date(2020, 1, 1 + k) for k in range(20)]),
    "periods": pd.period_range("2020-01", periods=20, freq="M"),
    "spans": pd.timedelta_range("1s", periods=20),
    "tuples": pd.MultiIndex.from_product([list("abcd"), range(5)], names=["site", "probe"]),
    "uuids": pd.Index([uuid.UUID(int=k) for k in range(20)]),
    "mixed": pd.Index([1, "1", "=SUM(A1)\x00", *range(2, 19)]),
}


@pytest.mark.parametrize("kind", LABELS)
def test_wide_frames_with_any_labels_come_back_whole(kind, tmp_path):
    index = LABELS[kind][::-1]
    frame = pd.DataFrame(OBSERVED, index, pd.Index(FILMS, name="film"))
    fit = complete(frame, GRAPH, method=QUICK)
    pd.testing.assert_frame_equal(
        fit.filled(), frame.fillna(pd.DataFrame(EXPECTED, index, frame.columns))
    )
    fit.save(tmp_path / "fit", include_data=True)
    for model in (fit, fastgmc.load(tmp_path / "fit")):
        assert model.predict(index[3], 20) == pytest.approx(EXPECTED[3, 1])
        for wanted in (index, list(index), model.row_labels):
            np.testing.assert_allclose(model.predict(wanted, 10), EXPECTED[:, 0])
        assert (len(model.filled()), model.filled().index.names) == (20, index.names)


def test_wide_nullable_and_polars_frames():
    nullable = pd.DataFrame(OBSERVED, USERS).convert_dtypes()
    np.testing.assert_array_equal(complete(nullable, EDGES, method=QUICK).to_dense(), EXPECTED)
    frame = (
        pl.DataFrame(OBSERVED).fill_nan(None).insert_column(0, pl.Series("user", USERS.tolist()))
    )
    filled = complete(frame, EDGES, method=QUICK).filled()
    assert (filled.columns, filled["user"].to_list()) == (frame.columns, USERS.tolist())
    np.testing.assert_array_equal(
        filled.drop("user"), np.where(np.isnan(OBSERVED), EXPECTED, OBSERVED)
    )


def test_graphs_are_aligned_by_label(rng):
    order = rng.permutation(20)
    square = pd.DataFrame(GRAPH.toarray(), USERS, USERS).iloc[order, ::-1]
    network = nx.DiGraph(
        [(USERS[i], USERS[j]) for i, j in zip(*GRAPH.nonzero(), strict=True)][::-1]
    )
    for graph in (square, network):
        np.testing.assert_array_equal(
            complete(columns(pd.DataFrame(LONG)), graph, method=QUICK).to_dense(), EXPECTED
        )
    for graph in (graphs.from_edges(*GRAPH.nonzero()), nx.from_scipy_sparse_array(GRAPH)):
        np.testing.assert_array_equal(complete(OBSERVED, graph, method=QUICK).to_dense(), EXPECTED)


def test_extra_nodes_become_empty_rows_and_absent_ones_are_isolated():
    fit = complete(
        columns(pd.DataFrame(LONG)), graphs.from_edges(["u00"], ["lurker"]), method=QUICK
    )
    assert fit.shape == (21, 12)
    assert fit.filled().index[-1] == "lurker"


def test_builders_keep_labels(rng):
    places = pd.DataFrame(rng.random((20, 2)), USERS)
    np.testing.assert_array_equal(graphs.knn(places).labels, USERS)
    np.testing.assert_array_equal(
        graphs.knn(places).adjacency.toarray(), graphs.knn(places.to_numpy()).toarray()
    )
    np.testing.assert_array_equal(graphs.from_similarity(np.exp(places @ places.T)).labels, USERS)
    frame = pd.DataFrame(OBSERVED, LABELS["times"])
    shuffled = graphs.path(LABELS["times"][rng.permutation(20)])
    np.testing.assert_array_equal(
        *(complete(frame, g, method=QUICK).to_dense() for g in (shuffled, graphs.path(20)))
    )


def test_an_edge_given_twice_keeps_its_larger_weight():
    assert graphs.from_edges(["a", "a", "b"], ["b", "b", "a"], [1, 3, 2]).adjacency[0, 1] == 3


def test_repeats_are_reported_by_label():
    with pytest.warns(InputWarning, match=r"such as \(u00, 10\)"):
        complete(
            columns(pd.DataFrame({"user": ["u00"] * 2, "film": [10] * 2, "rating": [1, 2]})),
            method=QUICK,
        )


def test_unknown_labels():
    fit = complete(columns(pd.DataFrame(LONG)), EDGES, method=QUICK)
    with pytest.raises(InputError, match="'10' and 10 are different labels"):
        fit.predict("u00", "10")
    with pytest.raises(InputError, match="such as 0; its own are like 10"):
        fit.predict("u00", 0)
    np.testing.assert_allclose(
        fit.predict(["u00", "nobody"], 10, unknown="nan"), [EXPECTED[0, 0], np.nan]
    )
    assert fit.predict("nobody", 10, unknown="fallback") == pytest.approx(EXPECTED[:, 0].mean())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((columns(pd.DataFrame(LONG)), GRAPH), "would be a guess"),
        ((columns(pd.DataFrame(LONG)), None, graphs.from_edges(["010"], ["020"])), "'010' and 10"),
        ((columns(pd.DataFrame(LONG)), graphs.from_edges([10], [20])), "swapped"),
        ((OBSERVED, EDGES), "that side of observed has none"),
        ((OBSERVED, graphs.from_edges([1], [20])), "has the node 20"),
        (((pd.Series(["a", None]), pd.Series([1, 2]), [1, 2]),), "missing label"),
        (((pl.Series(["a", None]), pl.Series([1, 2]), [1, 2]),), "missing label"),
        ((pd.DataFrame(OBSERVED, ["a"] * 20),), "repeats the label 'a'"),
        ((pd.DataFrame({"name": list("abcde"), "x": [1, None, 2, 3, 4]}),), "Column 'name'"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        complete(*arguments, method=QUICK)


def test_weights_follow_their_labels():
    frame, weights = pd.DataFrame(LONG), pd.DataFrame(1.0, USERS[::-1], FILMS)
    weights.loc["u02"] = 0
    kept = complete(columns(frame), weights=weights, method=QUICK)._state.inputs.data
    assert set(range(20)) - set(kept.rows) == {2}
    with pytest.raises(InputError, match="different orders"):
        complete(columns(frame), weights=frame["rating"].abs().sort_values())


def test_a_series_of_times_goes_with_its_frames_rows():
    fit = complete(pd.DataFrame(OBSERVED), graphs.path(pd.Series(2 * np.arange(20))), method=QUICK)
    np.testing.assert_array_equal(
        fit.to_dense(), complete(OBSERVED, graphs.path(20), method=QUICK).to_dense()
    )


def test_new_labels_must_be_of_the_fits_kind():
    days = pd.date_range("2020-01-01", periods=20)
    fit = complete(pd.DataFrame(OBSERVED, days), method=QUICK)
    assert (
        fit.fold_in((["2020-01-21"], [0], [1]))
        .filled()
        .index.equals(pd.date_range("2020-01-01", periods=21))
    )
    with pytest.raises(InputError, match="cannot join"):
        fit.fold_in(([7], [0], [1]))
    with pytest.raises(InputError, match="merely counts"):
        fit.fold_in(pd.DataFrame(OBSERVED[:2]))
    assert graphs.from_edges(np.array([0], np.uint8), [1.0]).labels.dtype.kind == "i"


def test_odd_queries():
    fit = complete(pd.DataFrame(OBSERVED, USERS), method=QUICK)
    assert fit.predict(pl.Series([], dtype=pl.String), 0).shape == (0,)
    with pytest.raises(InputError, match="missing label"):
        fit.predict("u00", fit.top_k("u00", 12)[0])
    with pytest.raises(InputError, match="may hold ids"):
        complete(pl.DataFrame(OBSERVED).insert_column(0, pl.Series("id", range(20))))


def test_the_rules_for_labels_hold_under_every_method(complete_briefly):
    expected = complete_briefly(OBSERVED, GRAPH).to_dense()
    for observed in (columns(pl.DataFrame(LONG)), pd.DataFrame(OBSERVED, USERS, FILMS)):
        np.testing.assert_array_equal(complete_briefly(observed, EDGES).to_dense(), expected)
    long = columns(pd.DataFrame(LONG))
    fit = complete_briefly(long, nx.Graph([("u03", "newcomer")]))
    assert fit.row_labels.tolist() == [*USERS, "newcomer"]
    assert np.isfinite(fit.filled().to_numpy()).all()
    for graph, message in ((GRAPH, "guess"), (nx.Graph([("U01", "U02")]), "different labels")):
        with pytest.raises(InputError, match=message):
            complete_briefly(long, graph)


PLACES = pd.DataFrame(np.random.default_rng(1).random((20, 2)))
ALIKE = pd.DataFrame(np.exp(-cdist(PLACES, PLACES)))
STAMPS = pd.Series(pd.to_datetime(PLACES[0] * 1e6, unit="s"), name="when")
FRAME = pd.DataFrame(OBSERVED)
SHUFFLED = FRAME.sample(frac=1, random_state=0)
FROM_DEFAULT_INDEX = {
    "knn": graphs.knn(PLACES, 3),
    "knn of a series": graphs.knn(PLACES[0], 3),
    "distances": graphs.knn(-np.log(ALIKE), 3, metric="precomputed"),
    "similarity": graphs.from_similarity(ALIKE, 3),
    "path": graphs.path(STAMPS),
    "square frame": pd.DataFrame(GRAPH.toarray()),
    "arithmetic": (2 * graphs.knn(PLACES, 3) + graphs.path(STAMPS)).copy(),
    "thinned": graphs.from_similarity(graphs.knn(PLACES, 6), 2),
    "pickled": pickle.loads(pickle.dumps(graphs.knn(PLACES, 3))),
}


@pytest.fixture(params=FROM_DEFAULT_INDEX)
def numbered(request):
    return FROM_DEFAULT_INDEX[request.param]


def as_dense(graph):
    return sparse.csr_array(graph).toarray()


def symmetric(graph):
    return np.maximum(as_dense(graph), as_dense(graph).T)


def as_long(frame):
    listed = frame.stack().dropna().rename_axis(["user", "film"]).reset_index(name="rating")
    return columns(listed)


@pytest.mark.parametrize(
    "observed",
    [
        FRAME,
        SHUFFLED,
        FRAME.sort_values(0),
        FRAME[::-1],
        FRAME[5:],
        SHUFFLED[:12],
        SHUFFLED.rename_axis("id"),
        as_long(SHUFFLED),
        as_long(FRAME.drop([3, 7])),
    ],
)
def test_a_graph_follows_a_default_index(numbered, observed):
    inputs = read_inputs(observed, numbered)
    order = inputs.axes.labels[0].values
    expected = symmetric(numbered)[order][:, order]
    np.testing.assert_array_equal(as_dense(inputs.sides[0].graph), expected)


def test_a_default_index_labels_columns_too_and_is_positions_for_arrays(numbered):
    order = SHUFFLED.index
    found = read_inputs(SHUFFLED.T, None, numbered).sides[1].graph
    np.testing.assert_array_equal(as_dense(found), symmetric(numbered)[order][:, order])
    for observed in (OBSERVED, (ROWS, COLS, VALUES), pl.DataFrame(OBSERVED)):
        found = read_inputs(observed, numbered).sides[0].graph
        np.testing.assert_array_equal(as_dense(found), symmetric(numbered))
    with pytest.raises(InputError, match="20 nodes, but observed has 15 rows"):
        read_inputs(OBSERVED[:15], numbered)


@pytest.mark.parametrize(
    "observed",
    [
        FRAME.set_axis(USERS),
        FRAME.set_axis(LABELS["dates"]),
        FRAME.set_axis(LABELS["tuples"]),
        FRAME.set_axis(range(1, 21)),
        FRAME[1:].rename_axis("id"),
        FRAME[::2].reset_index(drop=True),
        as_long(FRAME.set_axis(range(1, 21))),
        as_long(FRAME[1:]),
        as_long(FRAME[:10]),
        columns(pl.DataFrame(LONG)),
    ],
)
def test_a_default_index_is_not_guessed_at(numbered, observed):
    for call in (complete, fastgmc.tune.cross_validate, fastgmc.datasets.random_split):
        with pytest.raises(InputError, match=r"merely counts.*would be a guess"):
            call(observed, numbered)


def test_a_graph_from_a_default_index_is_still_a_sparse_array(tmp_path):
    graph, order = FROM_DEFAULT_INDEX["knn"], SHUFFLED.index.to_numpy()
    plain = graphs.knn(PLACES.to_numpy(), 3)
    assert isinstance(graph, sparse.csr_array)
    sparse.save_npz(tmp_path / "graph.npz", graph)
    np.testing.assert_array_equal(
        as_dense(sparse.load_npz(tmp_path / "graph.npz")), as_dense(plain)
    )
    np.testing.assert_array_equal(as_dense(graph @ graph), as_dense(plain @ plain))
    swap = sparse.eye_array(20, format="csr")[order]
    for by_hand in (graph[order][:, order], graph[np.ix_(order, order)], swap @ (graph @ swap.T)):
        found = read_inputs(SHUFFLED, by_hand).sides[0].graph
        np.testing.assert_array_equal(as_dense(found), as_dense(plain)[order][:, order])


@pytest.mark.parametrize("labels", [STAMPS, pd.Series(np.arange(20, 0, -1), name="id")])
def test_times_or_a_header_stand_in_for_a_default_index(labels):
    order, frame = SHUFFLED.index, SHUFFLED.set_axis(labels[SHUFFLED.index])
    for graph in (graphs.path(labels), pd.DataFrame(GRAPH.toarray(), columns=labels)):
        for observed in (frame, SHUFFLED):
            found = read_inputs(observed, graph).sides[0].graph
            np.testing.assert_array_equal(as_dense(found), symmetric(graph)[order][:, order])


def test_a_series_that_became_the_index_goes_by_its_values():
    table = FRAME.assign(step=SHUFFLED.index)
    found = read_inputs(table.set_index("step"), graphs.path(table["step"])).sides[0].graph
    np.testing.assert_array_equal(as_dense(found), as_dense(graphs.path(table["step"])))


def test_fold_in_follows_a_default_index(numbered):
    named = pd.DataFrame(as_dense(numbered)).rename_axis("id")
    fit = complete(SHUFFLED[:15], named.loc[SHUFFLED.index[:15], SHUFFLED.index[:15]], method=QUICK)
    for observed in (SHUFFLED[15:], None):
        found, expected = (fit.fold_in(observed, graph).filled() for graph in (numbered, named))
        pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(InputError, match="would be a guess"):
        complete(FRAME[:15].set_axis(USERS[:15]), method=QUICK).fold_in(None, numbered)


def test_a_block_of_new_edges_follows_its_labels():
    square = pd.DataFrame(symmetric(GRAPH))
    fit = complete(OBSERVED[:15], GRAPH[:15, :15], method=QUICK)
    block = square.iloc[15:, :15]
    expected = fit.fold_in(OBSERVED[15:], block.to_numpy()).to_dense()
    for edges in (block.iloc[::-1, ::-1], block.reset_index(drop=True)):
        np.testing.assert_array_equal(fit.fold_in(OBSERVED[15:], edges).to_dense(), expected)
    with pytest.raises(InputError, match="unclear which nodes"):
        complete(FRAME[:15], method=QUICK).fold_in(FRAME[15:], block.reset_index(drop=True))


def test_tuning_and_splitting_follow_the_index():
    graph, order = FROM_DEFAULT_INDEX["knn"], SHUFFLED.index
    by_hand = as_dense(graph)[order][:, order]
    found, expected = (
        fastgmc.tune.cross_validate(SHUFFLED, g, method=QUICK, folds=2) for g in (graph, by_hand)
    )
    assert found.rmse == expected.rmse
    by_name = SHUFFLED.set_axis(USERS[order]), graphs.knn(PLACES.set_axis(USERS), 3)
    for observed, given in ((SHUFFLED, graph), by_name):
        data = fastgmc.datasets.random_split(observed, given)
        np.testing.assert_array_equal(as_dense(data.row_graph), by_hand)
        np.testing.assert_array_equal(SHUFFLED.to_numpy()[data.train[:2]], data.train[2])


def test_series_of_numbers_stay_positions_in_a_split():
    data = fastgmc.datasets.random_split(as_long(FRAME.drop(3)), GRAPH, shape=(20, 12))
    np.testing.assert_array_equal(OBSERVED[data.test[:2]], data.test[2])


def test_edges_from_series_in_different_orders_are_refused():
    ends = pd.Series(USERS)
    with pytest.raises(InputError, match="different orders"):
        graphs.from_edges(ends, ends[::-1])
