"""Completed copies of the matrix from the posterior, for multiple imputation."""

from dataclasses import replace

import numpy as np

from fastgmc.core.columns import Column, nearest_level
from fastgmc.core.entries import Observations
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.methods.job import Job
from fastgmc.methods.registry import solver_type
from fastgmc.model.factors import Model
from fastgmc.model.intervals import stretches_by_kind
from fastgmc.model.noise import standard_departures
from fastgmc.model.outcomes import Outcomes
from fastgmc.model.predictor import Predictor
from fastgmc.model.prior import given_prior
from fastgmc.monitor import Monitor
from fastgmc.serving.extension import with_entries
from fastgmc.serving.state import State

ARRAYS_PER_DRAW = 15  # as large as the matrix, at the most


class Draws:
    """Of a state that has its values and its priors."""

    def __init__(self, host: CpuBackend, state: State, rng: np.random.Generator) -> None:
        self.host, self.state, self.rng = host, state, rng
        self.observed = np.full(state.entries.shape, np.nan)
        self.observed[state.entries.rows, state.entries.cols] = state.entries.values
        self.is_gap = np.isnan(self.observed) & state.encoding.is_modelled(self.observed.shape)
        job = Job.of(state.inputs, state.encoding, host, host, state.seed, Monitor())
        method = state.solution.method
        self.models = solver_type(method).posterior(job, method, rng)
        self._outcomes: tuple[State, list[tuple[np.ndarray, np.ndarray, Outcomes]]] | None = None

    def next(self) -> np.ndarray:
        """Shape (m, n). Categories come first, one at a time, and then the rest given them."""
        state, drawn = self.state, self.observed.copy()
        if self.models:
            state = self._with_model_alone(next(self.models))
        for position in state.encoding.categories:
            if len(rows := np.flatnonzero(self.is_gap[:, position]).astype(np.int32)):
                drawn[rows, position] = self._levels(state, rows, position)
                cells = rows, np.full(len(rows), position, np.int32)
                state = with_entries(state, Observations(*cells, drawn[cells], drawn.shape))

        assert state.priors
        entries = state.relative(state.encoding.entries(state.entries).collect())
        departures = standard_departures(
            self.host, state.model, state.priors[0], entries, self.rng, not self.models
        )
        for rows, cols, outcomes in self._outcomes_of(state):
            values = outcomes.at(departures[rows, state.encoding.first(cols)])
            drawn[rows, cols] = self._possible(values, cols, state.answers.column(cols[0]))
        return drawn

    def _with_model_alone(self, model: Model) -> State:
        state = self.state
        assert state.priors
        assert model.cells
        alone = Predictor(model, state.solution.predictor.gaps)
        priors = given_prior(model.cells.prior, len(model.rows)), state.priors[1]
        return replace(state, solution=replace(state.solution, predictor=alone), priors=priors)

    def _levels(self, state: State, rows: np.ndarray, position: int) -> np.ndarray:
        """Unless the model is drawn, each level's share varies as under a Dirichlet prior."""
        levels = state.encoding.levels(position)
        chances = state.answers.probabilities(self.host, rows, position)
        if not self.models:
            counts = 0.5 + np.sum(self.observed[:, position, None] == levels, axis=0)
            chances *= self.rng.standard_gamma(counts) / counts
        below = chances.cumsum(axis=1)
        return levels[(below < self.rng.random((len(rows), 1)) * below[:, -1:]).sum(axis=1)]

    def _outcomes_of(self, state: State) -> list[tuple[np.ndarray, np.ndarray, Outcomes]]:
        """The gaps that are no category, in groups, each with its distribution."""
        if self._outcomes and self._outcomes[0] is state:
            return self._outcomes[1]
        answers, found = state.answers, []
        rows, cols = (index.astype(np.int32) for index in self.is_gap.nonzero())
        assert state.evidence
        table = stretches_by_kind(state.evidence.calibrations)
        for position, own in answers.by_column(cols):
            if not (column := answers.column(position)).is_category:
                cells = rows[own], cols[own]
                stretches: np.ndarray | float = 1.0
                if column.levels is None:  # on levels, a latent deviation is no multiple of these
                    stretches = answers.by_cell(table, *cells)
                    stretches = stretches * answers.growth(state.evidence.calibrations, *cells)
                found.append((*cells, answers.outcomes(self.host, *cells, stretches)))
        self._outcomes = state, found
        return found

    def _possible(self, values: np.ndarray, cols: np.ndarray, column: Column) -> np.ndarray:
        """Values that the column could hold: on its levels, whole, and never a new 0."""
        if column.levels is not None:
            inside = column.levels[column.levels == column.levels.clip(*column.bounds)]
            if len(inside):
                return inside[nearest_level(inside, values)]
        if column.kind == "count":
            values = np.floor(values + self.rng.random(len(values)))
        if column.kind in ("positive", "count"):
            seen = self.observed[:, cols[0]] if self.state.encoding.columns else self.observed
            least = np.nanmin(seen, initial=np.inf)
            near_zero = 1e-12 * np.nanmax(seen, initial=0)
            values = np.where(values > near_zero, values, least if least < np.inf else 0)
        return values.clip(*column.bounds)
