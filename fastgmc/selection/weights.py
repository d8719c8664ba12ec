"""The weights of a blend, from its members' estimates of held-out entries."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from fastgmc.model.blend import BlendWeights
from fastgmc.model.gaps import Gap
from fastgmc.selection.metrics import Metric, squared_error

STEPS = 20  # of greedy selection, so weights come in twentieths
LEAST_GAIN = 0.003  # of the loss, for a blend to be worth its time and memory
MAX_ENTRIES = 10_000  # more would not change the weights
FEW_UNITS, N_RESAMPLES = 200, 10  # with so few units or rare values, weights are resampled
FEWEST_IN_LINE, LEAST_GAIN_IN_LINE = 4, 0.15  # entries, and share of its loss, for own weights
FLUKE = 0.3  # of a usual line's loss: on a discrete scale, a few entries may be met exactly
PROOF = 1.7  # standard errors, for a gain over a lead that models the kind of gap
FEWEST_OF_KIND = 12  # in a line, for that kind to have weights apart from the line's others


@dataclass(frozen=True)
class Ledger:
    """Held-out entries with each member's estimates. The last axis of each array runs over them.

    Attributes
    ----------
    estimates : ndarray of shape (n_members, k)
        Member 0 leads. Like `truth`, they are on the metric's scale.
    truth, weights, deviations : ndarray of shape (k,)
        The values, their relative weights, and the leading model's standard deviations.
    roughness : ndarray of shape (n_members, k)
        Each method's `Fit.roughness`, and 0 for a remedy.
    kinds, units, depths : ndarray of shape (k,)
        As in `HeldOut`.
    cells : ndarray of shape (2, k)
    scores : ndarray of shape (2, k) or (0, k)
        The lead's `Model.scores`, if it knows each cell's whole distribution.
    """

    estimates: np.ndarray
    truth: np.ndarray
    weights: np.ndarray
    deviations: np.ndarray
    roughness: np.ndarray
    kinds: np.ndarray
    units: np.ndarray
    depths: np.ndarray
    cells: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, which: np.ndarray | slice) -> "Ledger":
        return Ledger(*(getattr(self, item.name)[..., which] for item in fields(self)))

    def __add__(self, other: "Ledger") -> "Ledger":
        pairs = ([getattr(x, item.name) for x in (self, other)] for item in fields(self))
        return Ledger(*(np.concatenate(pair, axis=-1) for pair in pairs))

    def by_kind(self) -> dict[Gap, "Ledger"]:
        return {Gap(kind): self[self.kinds == kind] for kind in np.unique(self.kinds)}

    def blended(self, weights: BlendWeights) -> np.ndarray:
        shares = weights.table.reshape(-1, len(self.estimates))
        return np.einsum(
            "km,mk->k", shares[weights.groups(self.kinds, *self.cells)], self.estimates
        )


def blend_weights(
    ledger: Ledger,
    metric: Metric,
    means: Sequence[int],
    modelled: set[Gap],
    rng: np.random.Generator,
) -> BlendWeights:
    """For each kind of gap, and apart for each row, or each column, that needs it.

    `means` says which members are the row means and the column means. `modelled` is the
    lead's `Solver.modelled_gaps`.
    """

    def ill_served(usual: np.ndarray, axis: int) -> tuple[np.ndarray, float]:
        blended = ledger.blended(BlendWeights(usual[None]))
        return _ill_served(ledger, metric, blended, axis, means[axis])

    def in_lines(axis: int, lines: np.ndarray) -> np.ndarray:
        """An empty line says nothing of what suits it."""
        return np.isin(ledger.cells[axis], lines) & (ledger.kinds != Gap.of_empty(axis))

    usual = _usual_weights(ledger, metric, modelled, rng)
    found = [ill_served(usual, axis) for axis in (0, 1)]
    axis = int(found[1][1] >= found[0][1])
    lines = found[axis][0]
    if len(lines) and not (is_own := in_lines(axis, lines)).all():
        # They may have swayed the weights of the others, which must then be checked again.
        usual = _usual_weights(ledger[~is_own], metric, modelled, rng)
        lines = np.union1d(lines, ill_served(usual, axis)[0])
    apart = ledger[in_lines(axis, lines)]
    order = np.argsort(apart.cells[axis], kind="stable")
    spans = apart.cells[axis, order].searchsorted([lines, lines + 1])
    own = [_own_weights(apart[order[a:b]], metric, modelled, rng) for a, b in spans.T]
    return BlendWeights(np.array([usual, *own]), axis, lines)


def best_weights(ledger: Ledger, metric: Metric, rng: np.random.Generator) -> np.ndarray:
    """Shape (n_members,), non-negative and summing to 1. The lead alone, unless a blend gains.

    Members are added one at a time, with repeats (Caruana et al., 2004), which needs nothing of
    the metric but its values.
    """
    units = np.unique(ledger.units, return_inverse=True)[1]
    is_few = units.max() < FEW_UNITS
    n_resamples = N_RESAMPLES if is_few or np.count_nonzero(ledger.truth) < FEW_UNITS else 1
    # The lead gets no favour if it has lost outright, or if a few outages or patches are all
    # that speak for it.
    has_lost = (metric(ledger.truth, ledger.estimates) @ ledger.weights).argmin() > 0
    is_doubtful = is_few and units.max() + 1 < len(units)
    if has_lost or is_doubtful:
        ledger = replace(ledger, roughness=np.zeros(ledger.roughness.shape))
    kept = slice(None, None, 1 + len(ledger) * n_resamples // (2 * MAX_ENTRIES))
    ledger, units, members = ledger[kept], units[kept], np.eye(len(ledger.estimates))
    alone, plainly = members[0], ledger.weights[None]
    nudged = _expected_losses(ledger, metric, (alone + (members - alone) / STEPS)[None], plainly)[0]
    if nudged.min() >= nudged[0] and not is_doubtful:
        return alone

    emphasis, votes = plainly, np.zeros((n_resamples, len(members)))
    if n_resamples > 1:  # the Bayesian bootstrap
        emphasis = plainly * rng.standard_exponential((n_resamples, units.max() + 1))[:, units]
    for step in range(1, STEPS + 1):
        losses = _expected_losses(ledger, metric, (votes[:, None] + members) / step, emphasis)
        votes += members[losses.argmin(axis=1)]
    weights = votes.sum(axis=0)
    weights[weights < n_resamples] = 0  # less than one step's worth is luck
    weights /= weights.sum()
    loss = _expected_losses(ledger, metric, weights[None, None], plainly).item()
    return weights if is_doubtful or loss < (1 - LEAST_GAIN) * nudged[0] else alone


def _expected_losses(
    ledger: Ledger, metric: Metric, blends: np.ndarray, emphasis: np.ndarray
) -> np.ndarray:
    """Shape (r, b), for `blends` of shape (r, b, n_members) and entry weights of shape (r, k).

    They are the losses to be expected of the last fit, in which the methods are less rough.
    """
    losses = np.einsum("rbk,rk->rb", metric(ledger.truth, blends @ ledger.estimates), emphasis)
    removable = emphasis @ (ledger.roughness * metric(ledger.truth, ledger.estimates)).T
    return losses - np.einsum("rbm,rm->rb", blends**2, removable)


def _usual_weights(
    ledger: Ledger, metric: Metric, modelled: set[Gap], rng: np.random.Generator
) -> np.ndarray:
    """Shape (len(Gap), n_members). A kind that was not held out follows an easier one that was."""
    table, parts = BlendWeights.lead_alone(len(ledger.estimates)).table[0], ledger.by_kind()
    for kind, part in parts.items():
        weights = best_weights(part, metric, rng)
        table[kind : Gap.NEW] = as_proven(part, metric, weights) if kind in modelled else weights
    return table


def as_proven(ledger: Ledger, metric: Metric, weights: np.ndarray) -> np.ndarray:
    """Moved back towards the lead alone, as far as their gain over it may be a few cases' luck."""
    alone, blended = metric(
        ledger.truth, np.array([ledger.estimates[0], weights @ ledger.estimates])
    )
    units = np.unique(ledger.units, return_inverse=True)[1]
    gains = np.bincount(units, ledger.weights * (alone - blended))
    proven = 1 - PROOF**2 * (gains @ gains) / max(gains.sum() ** 2, 1e-300)
    lead = np.eye(len(weights))[0]
    return lead + proven * (weights - lead) if proven > 1 / STEPS and gains.sum() > 0 else lead


def _own_weights(
    ledger: Ledger, metric: Metric, modelled: set[Gap], rng: np.random.Generator
) -> np.ndarray:
    """The same for one line. A kind of which it has too few entries follows all of them."""
    table, parts = BlendWeights.lead_alone(len(ledger.estimates)).table[0], ledger.by_kind()
    table[: Gap.NEW] = best_weights(ledger, metric, rng)
    for kind, part in parts.items():
        if FEWEST_OF_KIND <= len(part) < len(ledger):
            table[kind] = best_weights(part, metric, rng)
    for kind in modelled:
        table[kind] = as_proven(parts.get(kind, ledger[:0]), metric, table[kind])
    return table


def _ill_served(
    ledger: Ledger, metric: Metric, blended: np.ndarray, axis: int, own_mean: int
) -> tuple[np.ndarray, float]:
    """The lines in which some member beats the blend by more than chance would in any of them.

    It may do so steadily, or in a few entries by far. The second result is how much is at stake.
    """
    from scipy.special import fdtri  # slow to import

    tested = (ledger.kinds != Gap.of_empty(axis)) & (ledger.kinds != Gap.END)
    ledger, blended = ledger[tested], blended[tested]
    lines, line_of, counts = np.unique(ledger.cells[axis], return_inverse=True, return_counts=True)
    if not (n_testable := np.count_nonzero(counts >= FEWEST_IN_LINE)):
        return np.empty(0, np.int64), 0.0
    steady = np.sqrt(2 * np.log(2 + 2 * n_testable))
    far = fdtri(np.arange(1, 100), np.arange(1, 100), 1 - 0.05 / n_testable).take(
        counts - 1, mode="clip"
    )

    def by_line(per_entry: np.ndarray) -> np.ndarray:
        return np.bincount(line_of, per_entry)

    usual, *losses = (
        np.maximum(ledger.weights * metric(ledger.truth, estimates), 0)
        for estimates in (blended, *ledger.estimates)
    )
    usual_totals, at_stake = by_line(usual), np.zeros(len(lines))
    fluke = FLUKE * counts * np.median(usual_totals / counts)
    line_scales = by_line(losses[own_mean]) / counts / max(losses[own_mean].mean(), 1e-300)
    # Where one value is rare, a line's few entries often lack it, and "never" then wins steadily.
    # Such a loss is a log-likelihood, which chance raises by more than log(k) once in k times.
    is_rare = metric is not squared_error and (ledger.truth > 0).any()
    least_gain = np.log(20 * n_testable) * ledger.truth[ledger.truth > 0].mean() if is_rare else 0
    for own in losses:
        # A few entries may all miss the places where a member fails. So it is charged one more,
        # with its mean loss over all the lines, on the scale of this one.
        totals = by_line(own) + own.mean() * line_scales
        gains = np.sqrt(usual) - np.sqrt(own)  # of the roots, or one outlier would drown the rest
        is_steady = by_line(gains) > steady * np.sqrt(by_line(gains**2))
        is_far = usual_totals > far * (totals + fluke)
        gain = 1 - np.minimum(totals, usual_totals) / np.maximum(usual_totals, 1e-300)
        is_ill = (is_steady | is_far) & (gain > LEAST_GAIN_IN_LINE) & (counts >= FEWEST_IN_LINE)
        is_ill &= usual_totals - totals > least_gain
        at_stake = np.maximum(at_stake, is_ill * counts * gain)
    return lines[at_stake > 0].astype(np.int64), float(at_stake.sum())
