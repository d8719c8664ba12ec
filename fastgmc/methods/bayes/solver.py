"""A whole Bayesian fit: a short chain chooses the options, and a long one gives the answer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastgmc.core.entries import EntrySet, Observations
from fastgmc.core.sides import SideInformation
from fastgmc.methods.bayes.chain import HOLD, Chain
from fastgmc.methods.bayes.convergence import Convergence
from fastgmc.methods.bayes.cost import LARGE_WORK, TRIAL_WORK, Cost
from fastgmc.methods.bayes.features import deviation_scale, feature_matrix
from fastgmc.methods.bayes.latent import LatentValues
from fastgmc.methods.bayes.options import Bayes
from fastgmc.methods.bayes.structure import Features, GraphPrior
from fastgmc.methods.bayes.summary import Summary
from fastgmc.methods.job import Job, Stream
from fastgmc.methods.solver import Candidate, Fit, Solver
from fastgmc.methods.split import Split, clearly_better, root_mean_square
from fastgmc.model.likelihoods import LIKELIHOODS, suitable_likelihoods

RANKS = (15, 31, 63, 127)  # with the offsets, whole SIMD vectors
DETECTABLE = 1.4  # spare components settle near 1; if even the weakest is above, there are more
NOISELESS = 1e4  # a noise precision at which nothing is left to explain
# A held-out error, against the values' spread. An alternative would start from that solution and
# be credited with it, although a fresh chain might not find it.
SOLVED = 0.02
FEWEST_FOR_FACTORS = 30  # entries off a majority value; factors would only memorise fewer
LONG_TABLE = 50  # rows for each column, from which a low rank gains nothing on a full covariance
ROUND = 10  # sweeps between checks of the burn-in, and for a chain to take in a change
# The budget in cost.py chooses between these limits. The least burn-in is `HOLD` and two rounds
# to compare.
MIN_BURN_IN, MAX_BURN_IN = 30, 400
MIN_SAMPLES, MAX_SAMPLES = 50, 400
# On the benchmarks, a long chain removed two to three times the Monte Carlo error that a trial's
# two halves showed, as they are not independent.
AUTOCORRELATION, MAX_ROUGHNESS = 2.5, 0.5


class BayesSolver(Solver[Bayes]):
    name, options_type = "bayes", Bayes
    presets = {"bayes": Bayes()}  # noqa: RUF012

    def __init__(self, job: Job, options: Bayes) -> None:
        super().__init__(job, options)
        self.backend = job.host.at_precision(job.cpu_backend("Bayes").dtype)
        self.data, self.rank_may_grow = _in_memory(job.data), False
        n_edges = sum(side.n_edges for side in job.sides)
        self.cost = Cost(self.data, n_edges, self.backend.dtype.itemsize)
        rank, whole = self._first_choice(options).rank or 0, job.sample_of or self.data
        self.backend.require_memory(
            replace(self.cost, data=whole).bytes(rank),
            f"Bayes at rank {rank} on {len(whole):,} entries",
        )
        self.graph_priors = [
            GraphPrior(self.backend.dtype, side.graph, side.size, job.rng(Stream.PRIOR))
            for side in map(SideInformation.prepared, job.sides)
        ]

    @classmethod
    def candidate(cls, job: Job) -> Candidate | None:
        """It is trusted with features, of which a copula that leads knows nothing."""
        (m, n), is_trusted = job.data.shape, any(side.features for side in job.sides)
        has_graph = any(side.n_edges for side in job.sides)
        quick = Bayes() if m < LONG_TABLE * n or is_trusted or has_graph else None
        return Candidate(Bayes(), quick, is_trusted=is_trusted) if job.is_local else None

    def trial(self, split: Split, options: Bayes) -> Fit:
        """Choose the rank, then try each alternative to the first likelihood and noise."""
        train, method = _in_memory(split.train), self._first_choice(options)
        features, searching = self._features(train), options.needs_search
        chain = self._start(train, method, features)
        burn_in = None if searching else options.burn_in
        self._burn_in(chain, burn_in, grow=searching and options.rank is None)
        best = first = self._sample_briefly(chain, replace(method, rank=chain.rank), split)
        for change in self._alternatives(options) if searching else ():
            is_solved = split.rmse_of(best.model) < SOLVED * chain.latent.spread
            if self.job.monitor.stopped or is_solved or self.cost.sweeps(chain.rank) < MIN_SAMPLES:
                break
            method = replace(best.method, **change)
            self._condition(chain, train, method)
            self._sweep(chain, ROUND)
            other = self._sample_briefly(chain, method, split)
            if clearly_better(split.losses_of(other.model), split.losses_of(best.model)):
                best = other
        if best is first or self.cost.is_costly(chain.rank) or self.job.monitor.stopped:
            return best

        # The winner went on from where the first choice had got to. The last chain will start
        # afresh and may settle elsewhere, so a fresh one is what must be judged.
        chain = self._start(train, best.method, features)
        self._burn_in(chain, None)
        fresh = self._sample_briefly(chain, best.method, split)
        fails = clearly_better(split.losses_of(first.model), split.losses_of(fresh.model))
        return first if fails or self.job.monitor.stopped else fresh

    def finish(self, trial: Fit | None, split: Split | None) -> Fit:
        """The long chain. It starts afresh, so that the recorded options give the same result."""
        method = trial.method if trial else self._first_choice(self.options)
        features = self._features(self.data)
        while True:
            chain = self._start(self.data, method, features)
            self._resume(chain)
            self._burn_in(chain, method.burn_in)
            wider = self.rank_may_grow and self._wider(chain, LARGE_WORK)
            if not wider or self.job.monitor.stopped:
                break
            method = replace(method, rank=wider)
            del chain
        fit = self._sample_at_length(chain, method)
        if trial and self.job.monitor.stopped and fit.n_iter < trial.n_iter:
            return trial  # stopped so early, the long chain is the shorter one
        return fit

    def relative_cost(self, trial: Fit) -> float:
        burn_in, rank = MIN_BURN_IN + ROUND, trial.method.rank
        return (burn_in + 2 * ROUND) / (burn_in + self._n_samples(trial.method, rank))

    def adopt(self, chosen: Bayes) -> None:
        """All the entries may bear a higher rank than the sample did, or allow only a lower."""
        self.rank_may_grow, rank = self.options.rank is None, chosen.rank or 0
        if self.rank_may_grow:
            allowed = [rank for rank in RANKS if self.cost.allows(rank, LARGE_WORK)]
            rank = min(rank, max(allowed, default=RANKS[0]))
        self.options = replace(chosen, rank=rank)

    def _first_choice(self, options: Bayes) -> Bayes:
        """These options, with a first guess for the rank, likelihood and noise scales if unset."""
        values = self.job.values
        # Under noise scales, the nodes that have only the commonest value would seem noiseless,
        # and every other value would pass for noise.
        scaled = values.majority is None if options.noise_scales is None else options.noise_scales
        too_few = values.majority is not None and values.n_in_minority < FEWEST_FOR_FACTORS
        rank = 0 if too_few else min(RANKS[0], *self.data.shape)
        return replace(
            options,
            rank=rank if options.rank is None else options.rank,
            likelihood=options.likelihood or suitable_likelihoods(values)[0],
            noise_scales=scaled,
        )

    def _alternatives(self, options: Bayes) -> Iterator[dict[str, Any]]:
        """The changes to the first choice that a trial tests, one after the other."""
        if options.noise_scales is None:
            yield {"noise_scales": not self._first_choice(options).noise_scales}
        if options.likelihood is None:
            yield from ({"likelihood": name} for name in suitable_likelihoods(self.job.values)[1:])

    def _features(self, data: Observations) -> list[Features]:
        """The fixed parts of the rows' prior and of the columns', for these entries."""
        features, scale = [], deviation_scale(replace(self.job.values, entries=data))
        for axis, stream in enumerate((Stream.ROW_BASIS, Stream.COL_BASIS)):
            own, rng = self.job.sides[axis].features, self.job.rng(stream)
            matrix, groups, given = feature_matrix(self.backend, data, axis, own, rng)
            graph = self.graph_priors[axis]
            features.append(Features(self.backend, matrix, groups, graph, scale, given))
        return features

    def _start(self, data: Observations, method: Bayes, features: list[Features]) -> Chain:
        chain = Chain(self.backend, features, method.rank or 0, self.job.rng(Stream.CHAIN))
        self._condition(chain, data, method)
        self.history = self.job.monitor.start_run()
        return chain

    def _condition(self, chain: Chain, data: Observations, method: Bayes) -> None:
        latent = LatentValues(
            LIKELIHOODS[str(method.likelihood)].for_values(self.job.values), data, self.data
        )
        chain.observe(data, latent, bool(method.noise_scales))

    def _resume(self, chain: Chain) -> None:
        """From any warm start. Not for a trial, which must not have seen what it holds out."""
        if self.job.warm:
            model, latent = self.job.warm.model, chain.latent
            rows, cols = model.rows.offsets, model.cols.offsets
            offsets = [rows + cols.mean() - latent.mean, cols - cols.mean()]
            triplets = model.singular_triplets(rows, cols, latent.spread)
            chain.resume([offset / latent.spread for offset in offsets], *triplets)

    def _burn_in(self, chain: Chain, sweeps: int | None, grow: bool = False) -> None:
        """Sweep as often as asked, or else until the noise precision has stopped rising."""
        if sweeps is not None:
            self._sweep(chain, sweeps)
            return
        limit = np.clip(self.cost.sweeps(chain.rank), MIN_BURN_IN, MAX_BURN_IN)
        earliest = 2 * ROUND if self.job.warm and not grow else MIN_BURN_IN
        before = 0.0
        while not self.job.monitor.stopped:
            precision = self._sweep(chain, ROUND)
            # Where sweeps are costly, the time is better spent on sampling.
            tolerated_rise = 1.2 if self.cost.is_costly(chain.rank) else 1.05
            settled, before = precision < tolerated_rise * before, precision
            if chain.sweeps < earliest:
                continue
            can_judge_rank = settled or chain.sweeps >= earliest + 2 * ROUND
            if grow and can_judge_rank and (wider := self._wider(chain, TRIAL_WORK)):
                chain.widen(wider)
                earliest = chain.sweeps + HOLD + 2 * ROUND
            elif settled or chain.sweeps >= limit:
                return

    def _wider(self, chain: Chain, work_limit: float) -> int | None:
        """The next rank, if even the weakest component stands out and there is room for more."""
        wider = min(next((rank for rank in RANKS if rank > chain.rank), 0), *self.data.shape)
        useful = (
            0 < 1.5 * chain.rank < wider
            and chain.precision < NOISELESS
            and chain.signal_to_noise().min() > DETECTABLE
        )
        return wider if useful and self.cost.allows(wider, work_limit, chain.rank) else None

    def _sweep(self, chain: Chain, count: int, *keepers: Summary | Convergence) -> float:
        """Sweep `count` times, and give each sample to the `keepers`.

        Returns the mean noise precision. The likelihood adapts only while nothing is kept.
        """
        total, monitor = 0.0, self.job.monitor
        for _ in range(count):
            if monitor.stopped:
                break
            chain.sweep()
            for keeper in keepers:
                keeper.add()
            if not keepers and chain.sweeps % 2 == 0:
                chain.adapt_likelihood()
            total += chain.precision / count
            monitor.record(chain.sweeps, chain.squares, None, 0.0)
        return total

    def _sample_briefly(self, chain: Chain, method: Bayes, split: Split) -> Fit:
        """A trial's fit, with the share of its squared error that a long chain would remove."""
        # Where sweeps are costly, there are entries enough to judge a rougher mean by.
        half = 5 if self.cost.is_costly(chain.rank) else 10
        summary = Summary(chain)
        self._sweep(chain, half, summary)
        halfway = split.estimates(summary.model())
        self._sweep(chain, half, summary)
        model = summary.model()
        # What the second half changed is the size of the mean's Monte Carlo error.
        change = root_mean_square(split.held.noise_scaled(split.estimates(model) - halfway))
        roughness = AUTOCORRELATION * (change / max(split.rmse_of(model), change, 1e-300)) ** 2
        history = tuple(self.history)
        return Fit(model, method, history, chain.sweeps, False, min(roughness, MAX_ROUGHNESS))

    def _n_samples(self, method: Bayes, rank: int) -> int:
        return method.n_samples or int(np.clip(self.cost.sweeps(rank), MIN_SAMPLES, MAX_SAMPLES))

    def _sample_at_length(self, chain: Chain, method: Bayes) -> Fit:
        """The final fit, from a chain that has been burnt in."""
        count = self._n_samples(method, chain.rank)
        method = replace(method, burn_in=chain.sweeps, n_samples=count)
        summary = Summary(chain)
        convergence = Convergence(chain, count, self.job.rng(Stream.PROBES))
        self._sweep(chain, count, summary, convergence)
        for side in (chain.rows, chain.cols):
            side.forget_entries()
        converged = convergence.has_settled() and not self.job.monitor.stopped
        return Fit(summary.model(), method, tuple(self.history), chain.sweeps, converged)


def _in_memory(data: EntrySet) -> Observations:
    return data if isinstance(data, Observations) else data.collect()
