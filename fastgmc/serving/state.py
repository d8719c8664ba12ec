"""Everything that a `Completion` holds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastgmc.core.entries import Observations
from fastgmc.core.problem import Inputs
from fastgmc.errors import InputError
from fastgmc.kernels.backends import choose_backends
from fastgmc.kernels.cpu.backend import CpuBackend, host_backend
from fastgmc.methods.job import Job
from fastgmc.methods.options import Evidence
from fastgmc.model.distributions import Distributions
from fastgmc.model.encoding import Encoding
from fastgmc.model.factors import Model
from fastgmc.model.intervals import with_deviations
from fastgmc.model.prior import NodePrior
from fastgmc.model.prior_fit import learn_prior
from fastgmc.monitor import Monitor
from fastgmc.selection.calibration import with_full_evidence
from fastgmc.selection.fitting import Solution, training_error


@dataclass(frozen=True)
class State:
    """`solution` is of the standard matrix that `encoding` makes of `inputs`.

    In `inputs`, a value that was left out of a saved file is NaN.
    """

    solution: Solution
    inputs: Inputs
    encoding: Encoding
    dtype: str = "float32"
    seed: int = 0
    n_threads: int | None = None
    priors: tuple[NodePrior, NodePrior] | None = None
    mean_weight: float = 1.0
    has_entries: bool = True
    """False after a fit on a cluster: `entries` then holds only what was folded in."""

    @property
    def entries(self) -> Observations:
        assert isinstance(self.inputs.data, Observations)
        return self.inputs.data

    @property
    def model(self) -> Model:
        """That of the leading method."""
        return self.solution.predictor.model

    @property
    def evidence(self) -> Evidence | None:
        return self.solution.method.evidence

    @cached_property
    def answers(self) -> Distributions:
        weights = self.evidence.weights if self.evidence else None
        return Distributions(self.solution.predictor, self.encoding, self.inputs.whole, weights)

    def answers_for(self, rows: np.ndarray, cols: np.ndarray) -> Distributions:
        """For these positions, among which an unknown node is one past the end."""
        m, n = self.inputs.data.shape
        are_known = rows.max(initial=0) < m and cols.max(initial=0) < n
        return self.answers if are_known else self._answers_with_unknowns

    @cached_property
    def _answers_with_unknowns(self) -> Distributions:
        m, n = self.model.shape
        return replace(self.answers, predictor=self.solution.predictor.extended((m + 1, n + 1)))

    def estimates(self, host: CpuBackend) -> np.ndarray:
        """Of every cell, shape (m, n)."""
        rows, cols = map(np.arange, self.entries.shape)
        return self.answers.clipped(self.answers.block(host, rows, cols), cols)

    def relative(self, entries: Observations) -> Observations:
        """With their weights as multiples of the fit's usual one."""
        if not entries.has_weights:
            return entries
        return replace(entries, weights=entries.weights / self.mean_weight)

    def with_model(self, model: Model) -> "State":
        predictor = replace(self.solution.predictor, model=model)
        return replace(self, solution=replace(self.solution, predictor=predictor))

    def with_evidence(self) -> "State":
        """With every kind of gap calibrated, if the entries to do it with are here."""
        if (self.evidence and self.evidence.is_complete) or not self.has_entries:
            return self
        backend, host = choose_backends("auto", self.dtype, self.n_threads)
        with host.running():
            job = Job.of(self.inputs, self.encoding, backend, host, self.seed, Monitor())
            return replace(self, solution=with_full_evidence(job, self.solution))

    def with_priors(self) -> "State":
        """With all that fold-in needs, after which the values and graphs can be dropped."""
        if self.priors:
            return self
        state, host = self.with_evidence(), host_backend(self.n_threads)
        with host.running():
            standard = self.encoding.standard(self.inputs)
            rows, cols = (
                learn_prior(host, state.model, standard.data, axis, side)
                for axis, side in enumerate(standard.sides)
            )
        return replace(state, priors=(rows, cols), mean_weight=self.inputs.data.mean_weight)

    def without_entries(self, job: Job) -> "State":
        """The model alone, with all that it needs of the entries worked out now."""
        state, data = replace(self, has_entries=False), self.inputs.data
        if self.model.scale is None:
            # Errors on training entries are too small for intervals, but will do for fold-in.
            error = training_error(job, self.solution)
            state = state.with_model(with_deviations(self.model, job.data, job.sides, error))
        inputs = replace(self.inputs, data=Observations.empty(data.shape), validation="auto")
        return replace(state.with_priors(), inputs=inputs)

    def require_values(self, purpose: str) -> None:
        if not self.has_entries:
            raise InputError(
                f"{purpose} needs the observed values, which a fit on a cluster leaves there. "
                "Use to_dense or predict."
            )
        if np.isnan(self.entries.values).any():
            raise InputError(
                f"{purpose} needs the observed values, but this model was saved without them. "
                "Save it with include_data=True, or use to_dense or predict."
            )
