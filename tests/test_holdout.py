"""Each kind of gap is found where it is, and imitated by what is held out."""

import numpy as np
import pytest
from problems import hide, neighbours
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from fastgmc import datasets, graphs
from fastgmc.inputs.problem import read_inputs
from fastgmc.kernels.cpu.backend import host_backend
from fastgmc.methods.job import Job
from fastgmc.model.encoding import Encoding
from fastgmc.model.gaps import Gap
from fastgmc.monitor import Monitor
from fastgmc.selection.holdout import HoldOuts
from fastgmc.selection.survey import Survey


def hold_outs(observed, *pair, **options):
    host = host_backend(1)
    job = Job.of(read_inputs(observed, *pair, **options), Encoding(), host, host, 0, Monitor())
    return HoldOuts(job, Survey.of(job.data, job.sides))


def kinds_of(observed, *pair):
    return hold_outs(observed, *pair).survey.gaps.kinds(*np.indices(observed.shape))


def mask_of(held, kind):
    entries = held.entries.subset(held.kinds == kind)
    return entries.coo(np.ones(len(entries), bool)).toarray()


def mean_run(mask):
    """The length of the runs within the rows."""
    return mask.sum() / np.count_nonzero(np.diff(mask.astype(int), prepend=0) == 1)


def with_outages(rng, width=1):
    observed = np.ones((20, 4000))
    for start in range(rng.integers(50), 3900, 100):
        observed[rng.choice(20, width, replace=False), start : start + 40] = np.nan
    return observed


@pytest.mark.parametrize("share", [0.02, 0.35, 0.9])
def test_independent_gaps_are_scattered_however_the_columns_differ(share, rng):
    """A chance stretch may pass for a run, but not many."""
    observed = np.where(rng.random((300, 100)) < share ** rng.uniform(0.2, 1, 100), 1, np.nan)
    assert np.mean(kinds_of(observed)[np.isnan(observed)] == Gap.SCATTERED) > 0.97


@pytest.mark.parametrize("transposed", [False, True])
def test_a_mixture_is_told_apart_in_any_order(transposed, rng):
    expected = np.zeros((300, 12), np.uint8)
    expected[50:90, 2], expected[200:230, 7] = Gap.RUN, Gap.RUN
    expected[[20, 120, 121]], expected[:, 4], expected[-10:] = Gap.ROW, Gap.COLUMN, Gap.END
    observed = np.where(expected == 0, 1, np.nan)
    observed[5:280:9, 0] = np.nan
    order = rng.permutation(300)
    observed, expected, graph = observed[order], expected[order], graphs.path(order)
    if not transposed:
        np.testing.assert_array_equal(kinds_of(observed, graph), expected)
        return
    found = kinds_of(observed.T, None, graph).T
    np.testing.assert_array_equal(found == Gap.RUN, expected == Gap.RUN)
    np.testing.assert_array_equal(found == Gap.END, expected == Gap.END)
    assert (found[expected == Gap.ROW] == Gap.COLUMN).all()


@pytest.mark.parametrize("transposed", [False, True])
def test_outages_are_imitated_by_runs_of_their_length(transposed, rng):
    observed = with_outages(rng)
    held = hold_outs(observed.T if transposed else observed).draw({Gap.RUN: 0.05})
    mask = mask_of(held, Gap.RUN).T if transposed else mask_of(held, Gap.RUN)
    assert 30 < mean_run(mask) < 50
    assert mask.sum() == pytest.approx(0.05 * np.isfinite(observed).sum(), rel=0.15)


def test_sensors_that_fail_together_are_held_out_together(rng):
    held = hold_outs(with_outages(rng, 12), None, graphs.path(4000)).draw({Gap.RUN: 0.05})
    at_once = mask_of(held, Gap.RUN).sum(axis=0)
    assert np.quantile(at_once[at_once > 0], 0.7) >= 12


@pytest.mark.parametrize("length", [1, 15])
def test_missing_steps_are_imitated_by_as_many_in_a_row(length):
    observed = np.ones((3000, 4))
    observed[np.arange(3000) % 100 // length == 3] = np.nan
    held = hold_outs(observed, graphs.path(3000)).draw({Gap.ROW: 0.05})
    mask = mask_of(held, Gap.ROW)
    assert (mask.all(axis=1) == mask.any(axis=1)).all()
    assert 0.6 * length <= mean_run(mask.T) <= 1.5 * length


def test_an_empty_region_is_imitated_by_a_region(rng):
    points = rng.random((2000, 2))
    graph, observed = neighbours(points), np.ones((2000, 3))
    observed[np.linalg.norm(points - 0.5, axis=1) < 0.2] = np.nan
    lost = mask_of(hold_outs(observed, graph).draw({Gap.ROW: 0.2}), Gap.ROW)[:, 0]
    hops = dijkstra(graph, False, np.flatnonzero(~lost), unweighted=True, min_only=True)
    assert hops.max() >= 3


def test_the_ends_are_held_out_with_nothing_beyond_them():
    observed = np.ones((500, 4))
    observed[-10:] = np.nan
    source = hold_outs(observed, graphs.path(500))
    for turn in range(3):
        held = source.draw({Gap.END: 0.05})
        steps = np.flatnonzero(mask_of(held, Gap.END)[:, 0])
        assert steps[10:].tolist() == list(range(480 - 10 * turn, 490 - 10 * turn))
        assert held.train.collect().rows.max() == steps[10] - 1


def test_several_series_in_one_graph_each_have_their_ends():
    observed = np.ones((400, 2))
    observed[np.arange(400) % 100 >= 95] = np.nan
    kinds = kinds_of(observed, sparse.block_diag([graphs.path(100)] * 4))
    np.testing.assert_array_equal(kinds == Gap.END, np.isnan(observed))


def test_obscure_columns_are_scattered_gaps_and_new_ones_are_not():
    rows, cols, values = datasets.ratings((400, 1500), 8000).train
    for kept, expected in ((cols >= 0, False), (np.bincount(cols)[cols] > 6, True)):
        source = hold_outs((rows[kept], cols[kept], values[kept]), shape=(400, 1500))
        assert (Gap.COLUMN in source.survey.demand) == expected


@pytest.mark.parametrize(("kind", "axis"), [(Gap.ROW, 1), (Gap.COLUMN, 0)])
def test_whole_lines_and_others_next_time(kind, axis):
    observed = hide(np.ones((100, 80)), 0.5)
    source, seen = hold_outs(observed), np.isfinite(observed).sum(axis)
    first, second = (mask_of(source.draw({kind: 0.05}), kind).sum(axis) for _ in range(2))
    assert 2 < np.count_nonzero(first) < 9
    np.testing.assert_array_equal(first[first > 0], seen[first > 0])
    assert not (first * second).any()
