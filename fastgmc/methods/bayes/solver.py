"""A whole Bayesian fit: a short chain chooses the options, and a long one gives the answer."""

from dataclasses import dataclass, replace

import numpy as np

from fastgmc.errors import InputError
from fastgmc.inputs.observations import Observations
from fastgmc.kernels.cpu import CpuBackend
from fastgmc.methods.bayes.chain import HOLD, Chain
from fastgmc.methods.bayes.likelihood import CensoredLikelihood, Likelihood, OrdinalLikelihood
from fastgmc.methods.bayes.options import Bayes
from fastgmc.methods.bayes.structure import Features, GraphPrior, deviation_scale, pattern_features
from fastgmc.methods.bayes.summary import Summary
from fastgmc.methods.holdout import clearly_better, generous_fraction
from fastgmc.methods.intervals import Calibration
from fastgmc.methods.job import Fit, Job, Stream
from fastgmc.methods.model import Model
from fastgmc.methods.pattern import Pattern
from fastgmc.methods.standard import graphs_in_use, mean_and_spread

RANKS = (15, 31, 63, 127)  # with the offsets, whole SIMD vectors
DETECTABLE = 1.4  # spare components settle near 1; if even the weakest is above, there are more
EXACT = 1e4  # a noise precision at which nothing is left to explain
ROUND = 10  # sweeps between checks of the burn-in
# The most that the noise precision may rise in a round once burnt in, and the pilot's samples.
# Where sweeps are dear, there are entries enough to judge by, and the time goes to sampling.
SETTLED, PILOT_SAMPLES = {False: 1.05, True: 1.2}, {False: 20, True: 10}
MIN_BURN_IN, MAX_BURN_IN = 30, 400
# Multiply-adds, in sweeps: about 8 s on two cores, and the most for a single sweep.
WORK_BUDGET, MAX_SWEEP_WORK = 5e11, 5e10
MIN_SAMPLES, MAX_SAMPLES = 50, 400


@dataclass(frozen=True)
class Pilot:
    """What the short chain found. `errors` are its model's on the held-out entries."""

    fit: Fit
    errors: np.ndarray


class BayesSolver:
    def __init__(self, job: Job, options: Bayes) -> None:
        if not isinstance(job.backend, CpuBackend):
            raise InputError('Bayes runs on the CPU only. Use backend="auto", or method="sgmc".')
        if options.likelihood == "ordinal" and job.levels is None:
            raise InputError('likelihood="ordinal" needs values on a scale of 2 to 20 levels.')
        self.job, self.options = job, options
        self.backend = CpuBackend("cython", job.backend.dtype, job.host.team)
        self.mean, self.spread = mean_and_spread(job.data)
        self._require_memory(options.rank or RANKS[0])
        graphs = graphs_in_use(job.graphs, use_graphs=True, standardize=True)
        self.graph_priors = [
            GraphPrior(self.backend.dtype, graph, size, job.rng(Stream.PRIOR))
            for graph, size in zip(graphs, job.data.shape, strict=True)
        ]

    def fit(self) -> Fit:
        return self.finish(self.pilot())

    def pilot(self) -> Pilot | None:
        """Choose the rank, then try each alternative to the first likelihood and noise."""
        job, options = self.job, self.options
        if None not in (options.rank, options.likelihood, options.noise_scales):
            return None
        train, held = job.split(generous_fraction(options.validation_fraction, len(job.data)))
        if held is None:
            return None
        first = self._settled(options)
        chain = self._start(train, first)
        self._burn_in(chain, grow=options.rank is None)
        best = self._trial(chain, replace(first, rank=chain.rank), held)

        changes: list[dict] = [] if options.noise_scales is not None else [{"noise_scales": False}]
        if options.likelihood is None:
            changes += [{"likelihood": name} for name in self._likelihoods()[1:]]
        for change in changes:
            if job.monitor.stopped or self._work(chain.rank) * MIN_SAMPLES > WORK_BUDGET:
                break
            method = replace(best.fit.method, **change)
            self._condition(chain, train, method)
            self._sweeps(chain, ROUND)
            trial = self._trial(chain, method, held)
            if clearly_better(trial.errors, best.errors):
                best = trial
        return best

    def finish(self, pilot: Pilot | None) -> Fit:
        """The long chain. It starts afresh, so that the recorded options give the same result."""
        job = self.job
        if pilot and job.monitor.stopped:
            return pilot.fit
        method = pilot.fit.method if pilot else self._settled(self.options)
        chain = self._start(job.data, method)
        if job.warm:  # only here: the pilot must not have seen what it holds out
            model, level = job.warm.model, job.warm.model.col_offsets.mean()
            offsets = [model.row_offsets + level - self.mean, model.col_offsets - level]
            triplets = job.warm.model.singular_triplets(
                model.row_offsets, model.col_offsets, self.spread
            )
            chain.resume([offset / self.spread for offset in offsets], *triplets)
        converged = self._burn_in(chain, grow=False, sweeps=method.burn_in)
        affordable = int(np.clip(WORK_BUDGET / self._work(chain.rank), MIN_SAMPLES, MAX_SAMPLES))
        n_samples = method.n_samples or affordable
        method = replace(method, burn_in=chain.sweeps, n_samples=n_samples)
        model = self._sample(chain, n_samples)
        if pilot and job.monitor.stopped and chain.sweeps < pilot.fit.n_iter:
            return pilot.fit
        calibration = pilot.fit.calibration if pilot else job.warm and job.warm.calibration
        converged &= not job.monitor.stopped
        return Fit(
            model,
            method,
            tuple(self.history),
            chain.sweeps,
            converged,
            calibration or Calibration.normal(),
        )

    def _likelihoods(self) -> list[str]:
        """Those that suit the values, the likeliest first."""
        values, (low, high) = self.job.data.values, self.job.value_range
        if self.job.levels is not None:
            return ["normal", "ordinal"]
        piled = low >= values.min() or high <= values.max()
        return ["censored", "normal"] if piled and low < high else ["normal"]

    def _settled(self, options: Bayes) -> Bayes:
        return replace(
            options,
            rank=min(RANKS[0], *self.job.data.shape) if options.rank is None else options.rank,
            likelihood=options.likelihood or self._likelihoods()[0],
            noise_scales=options.noise_scales is not False,
        )

    def _start(self, data: Observations, method: Bayes) -> Chain:
        job, pattern = self.job, Pattern(self.job.host, data)
        features = [
            Features(
                self.backend,
                pattern_features(pattern, data.counts(axis), axis, job.rng(stream)),
                graph,
                deviation_scale(data),
            )
            for axis, (graph, stream) in enumerate(
                zip(self.graph_priors, (Stream.ROW_BASIS, Stream.COL_BASIS), strict=True)
            )
        ]
        del pattern
        chain = Chain(self.backend, features, method.rank or 0, job.rng(Stream.CHAIN))
        self._condition(chain, data, method)
        self.history = job.monitor.start_run()
        return chain

    def _condition(self, chain: Chain, data: Observations, method: Bayes) -> None:
        job, likelihood = self.job, Likelihood()
        if method.likelihood == "ordinal":
            assert job.levels is not None
            likelihood = OrdinalLikelihood(data.values, job.levels, self.mean, self.spread)
        elif method.likelihood == "censored":
            likelihood = CensoredLikelihood(data.values, job.value_range, self.mean, self.spread)
        chain.observe(
            data, (data.values - self.mean) / self.spread, likelihood, bool(method.noise_scales)
        )

    def _burn_in(self, chain: Chain, grow: bool, sweeps: int | None = None) -> bool:
        """Sweep as often as asked, or else until the noise settles; say whether it did."""
        if sweeps is not None:
            self._sweeps(chain, sweeps)
            return True
        limit = np.clip(WORK_BUDGET / self._work(chain.rank), MIN_BURN_IN, MAX_BURN_IN)
        before, earliest = 0.0, 2 * ROUND if self.job.warm and not grow else MIN_BURN_IN
        while not self.job.monitor.stopped:
            precision = self._sweeps(chain, ROUND)
            settled, before = precision < SETTLED[self._is_dear(chain)] * before, precision
            if chain.sweeps < earliest:
                continue
            wider = min(next((rank for rank in RANKS if rank > chain.rank), 0), *chain.data.shape)
            if (
                grow
                and wider > 1.5 * chain.rank
                and self._work(wider) <= MAX_SWEEP_WORK
                and (settled or chain.sweeps >= earliest + 2 * ROUND)
                and precision < EXACT
                and chain.signal_to_noise().min() > DETECTABLE
            ):
                self._require_memory(wider)
                chain.widen(wider)
                earliest = chain.sweeps + HOLD + 2 * ROUND
            elif settled or chain.sweeps >= limit:
                return settled
        return False

    def _sweeps(self, chain: Chain, count: int, summary: Summary | None = None) -> float:
        """Returns the mean noise precision. The cuts are fitted only while no samples are kept."""
        total, monitor = 0.0, self.job.monitor
        for _ in range(count):
            if monitor.stopped:
                break
            chain.sweep()
            if summary:
                summary.add()
            elif chain.sweeps % 2 == 0:
                chain.fit_cuts()
            total += chain.precision / count
            monitor.record(chain.sweeps, chain.squares, None, 0.0)
        return total

    def _sample(self, chain: Chain, count: int) -> Model:
        summary = Summary(chain)
        self._sweeps(chain, count, summary)
        return summary.model(self.mean, self.spread)

    def _trial(self, chain: Chain, method: Bayes, held: Observations) -> Pilot:
        model = self._sample(chain, PILOT_SAMPLES[self._is_dear(chain)])
        errors = self.job.errors(model, held)
        calibration = Calibration.from_errors(model, held, errors, self.job.host)
        fit = Fit(model, method, tuple(self.history), chain.sweeps, False, calibration)
        return Pilot(fit, errors)

    def _is_dear(self, chain: Chain) -> bool:
        return self._work(chain.rank) * MAX_SAMPLES > 1.5 * WORK_BUDGET

    def _work(self, rank: int) -> float:
        data, size = self.job.data, max(rank + 1, 8)
        return size**2 * (1.5 * len(data) + 3 * size * sum(data.shape))

    def _require_memory(self, rank: int) -> None:
        data = self.job.data
        numbers = (20 * (rank + 1) + 200) * sum(data.shape) + 8 * len(data)
        self.backend.require_memory(
            numbers * self.backend.dtype.itemsize, f"Bayes at rank {rank} on {len(data):,} entries"
        )
