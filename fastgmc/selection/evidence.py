"""From held-out estimates to `Evidence`, and whether earlier evidence still holds."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastgmc.core.entries import Observations
from fastgmc.methods.job import Job, Stream
from fastgmc.methods.options import Evidence, Options, Scorecard
from fastgmc.model.blend import BlendWeights
from fastgmc.model.factors import Model
from fastgmc.model.gaps import Gap, GapMap
from fastgmc.model.intervals import Calibration, latent_shifts
from fastgmc.selection.columns import log_sizes, shared_among_columns
from fastgmc.selection.metrics import Score
from fastgmc.selection.remedies import Remedy, interpolable
from fastgmc.selection.weights import Ledger

REPORTED_LEVEL = 0.9
N_PROBES = 10_000  # random cells, among which gaps of a thousandth of the matrix still turn up
PRIOR_DEPTH, STEEPEST = 10, 1.0  # the former as a sum of squared logs, that says errors do not grow
LEVEL = 1.02  # an error within this factor of another is as good


def calibrations(ledger: Ledger, weights: BlendWeights, job: Job) -> dict[Gap, Calibration]:
    """For each kind in the ledger. New nodes get the lead alone, so they may need their own."""
    parts = ledger.by_kind()
    estimates = {kind: part.blended(weights) for kind, part in parts.items()}
    easiest = parts[min(parts)]
    if (estimates[min(parts)] != easiest.estimates[0]).any():
        parts[Gap.NEW], estimates[Gap.NEW] = easiest, easiest.estimates[0]
    is_latent = bool(len(ledger.scores))
    scores = {kind: _scores(part, estimates[kind]) for kind, part in parts.items()}
    growths = dict.fromkeys(parts, 0.0)
    if Gap.RUN in parts and not is_latent:
        growths[Gap.RUN] = _growth(scores[Gap.RUN], parts[Gap.RUN])
        scores[Gap.RUN] /= parts[Gap.RUN].depths ** growths[Gap.RUN]
    if job.owners is None and not is_latent:
        return {x: replace(Calibration.of(own), growth=growths[x]) for x, own in scores.items()}
    for kind, part in parts.items() if job.has_column_units and not is_latent else ():
        deviations = part.deviations * Score.for_values(job.values).span
        scores[kind] /= weights.flattening(deviations, np.full(len(part), kind), *part.cells)
    found, n = {}, job.data.shape[1]
    sizes = log_sizes(scores[min(parts)], easiest.cells[1], n)
    for kind, part in parts.items():
        own, cols = scores[kind], part.cells[1]
        if kind in (Gap.RUN, Gap.END):
            own, cols = shared_among_columns(own, cols, part.units, sizes)
        calibration = Calibration.of(own, None if kind == Gap.COLUMN else cols, is_latent)
        found[kind] = replace(calibration, growth=growths[kind])
    return found


def rescaled(evidence: Evidence, ledger: Ledger, lead: Model, gaps: GapMap, job: Job) -> Evidence:
    """For the last fit's deviations, which a longer chain may have shrunk or grown.

    The remedies' errors have not changed with them, so their part of an interval must not. In
    empty nodes the deviations tell of the distance to the data, and are left as they are.
    """
    if lead.cells or job.has_column_units or not isinstance(job.data, Observations):
        return evidence
    rng, span = job.rng(Stream.PROBES), Score.for_values(job.values).span
    rows, cols = (rng.integers(size, size=N_PROBES, dtype=np.int32) for size in job.data.shape)
    kinds = np.where(job.data.search(rows, cols)[1], Gap.NEW, gaps.kinds(rows, cols))
    found = dict(evidence.calibrations)
    for kind, part in ledger.by_kind().items():
        others, probed = 1 - evidence.weights.table[0, kind, 0], kinds == kind
        if kind <= Gap.RUN and others and probed.any():
            now = lead.moments(job.host, rows[probed], cols[probed])[1] / span
            ratio = np.median(part.deviations) / np.median(now)
            found[kind] = replace(found[kind], scores=found[kind].scores * ratio**others)
    return replace(evidence, calibrations=found)


def scorecards(
    ledger: Ledger, weights: BlendWeights, remedies: Sequence[Remedy], span: float
) -> dict[Gap, Scorecard]:
    """The remedies are the ledger's last members, and `span` is the unit of its scale."""
    cards, first = {}, len(ledger.estimates) - len(remedies)
    for kind, part in ledger.by_kind().items():
        blended = part.blended(weights)
        errors = abs(span) * np.sqrt(
            np.average((np.vstack([part.estimates, blended]) - part.truth) ** 2, 1, part.weights)
        )
        plain = {x.name: float(errors[first + k]) for k, x in enumerate(remedies) if x.is_plain}
        best = min(plain, key=plain.__getitem__)
        coverage = _coverage(_scores(part, blended), part.units, bool(len(part.scores)))
        cards[kind] = Scorecard(len(part), float(errors[-1]), coverage, best, plain[best])
    return cards


def with_evidence(options: Options, evidence: Evidence, job: Job) -> Options:
    return options.carrying(replace(evidence, fingerprint=_fingerprint(job)))


def still_valid(options: Options, job: Job, kinds: set[Gap]) -> Evidence | None:
    """The evidence that these options carry, unless it is about other data.

    A warm start from an earlier fit's choices inherits it, if it shows that fit to be level with
    the remedies that apply now, on these kinds of gap.
    """
    evidence = options.evidence
    if evidence is None:
        return None
    if not job.is_auto:
        return evidence if evidence.fingerprint == _fingerprint(job) else None
    if not job.warm or options.holds_out:
        return None
    cards = evidence.scorecards
    is_level = all(x in cards and cards[x].rmse <= LEVEL * cards[x].remedy_rmse for x in kinds)
    # Lines and columns are by position, which may have changed.
    by_column = job.owners is not None or any(x.n_columns for x in evidence.calibrations.values())
    is_general = not (len(evidence.weights.lines) or by_column)
    return (
        evidence if is_level and is_general and evidence.interpolated == interpolable(job) else None
    )


def _scores(ledger: Ledger, estimates: np.ndarray) -> np.ndarray:
    if len(ledger.scores):
        shifts = latent_shifts(estimates - ledger.estimates[0], ledger.deviations)
        return shifts.clip(*ledger.scores) - shifts
    return (ledger.truth - estimates) * np.sqrt(ledger.weights) / ledger.deviations


def _growth(scores: np.ndarray, ledger: Ledger) -> float:
    """The power of the depth in an outage that errors grow with: 1/2 for a random walk.

    Errors are compared within each outage, as outages differ in much besides their lengths.
    """
    cases = np.unique(ledger.units, return_inverse=True)[1]
    depths, sizes = (
        np.log(ledger.depths),
        np.log(np.abs(scores) + 0.01 * np.abs(scores).mean() + 1e-300),
    )
    depths -= (np.bincount(cases, depths) / np.bincount(cases))[cases]
    return float(np.clip(depths @ sizes / (depths @ depths + PRIOR_DEPTH), 0, STEEPEST))


def _coverage(scores: np.ndarray, units: np.ndarray, is_latent: bool) -> float:
    """Each half of the units is held against intervals that were calibrated on the other."""
    half, covered = np.unique(units, return_inverse=True)[1] % 2 == 0, 0
    for own, other in ((half, ~half), (~half, half)):
        low, high = Calibration.of(scores[other], is_latent=is_latent).multiples(REPORTED_LEVEL)
        covered += int(np.sum((low <= scores[own]) & (scores[own] <= high)))
    return covered / len(scores)


def _fingerprint(job: Job) -> int:
    """A checksum of enough of the problem that a like one would give like evidence."""
    sample = job.data.glimpse()
    parts = [sample.keys(), sample.times_weights(np.ones(len(sample))), sample.values]
    parts.append(np.array([*job.value_range, *job.data.extremes, job.data.mean]))
    for axis, side in enumerate(job.sides):
        parts.append(job.data.counts(axis))
        parts += [] if side.graph is None else [side.graph.indptr, side.graph.sum(axis=1)]
        parts += [] if side.features is None else [side.features.values.sum(axis=1)]
    checksum = zlib.crc32(np.asarray(job.validation).tobytes())
    for part in parts:
        checksum = zlib.crc32(part.astype(float).tobytes(), checksum)
    return checksum
