"""Everything that a `Completion` holds."""

from dataclasses import dataclass, replace

from fastgmc import methods
from fastgmc.errors import InputError
from fastgmc.inputs.problem import Inputs
from fastgmc.kernels.backends import choose_backends
from fastgmc.kernels.cpu import host_backend
from fastgmc.methods.job import Fit, Job
from fastgmc.monitor import Monitor
from fastgmc.serving.folding import RowPrior, learn_prior


@dataclass(frozen=True)
class State:
    """In `inputs`, a value that was left out of a saved file is NaN."""

    fit: Fit
    inputs: Inputs
    dtype: str = "float32"
    seed: int = 0
    n_threads: int | None = None
    priors: tuple[RowPrior, RowPrior] | None = None
    mean_weight: float = 1.0

    def with_calibration(self) -> "State":
        if self.fit.calibration:
            return self
        backend, host = choose_backends("auto", self.dtype, self.n_threads)
        with host.running():
            job = Job.of(self.inputs, backend, host, self.seed, Monitor())
            return replace(self, fit=methods.calibrate(job, self.fit))

    def with_priors(self) -> "State":
        """With all that fold-in needs, after which the values and graphs can be dropped."""
        if self.priors:
            return self
        state = self.with_calibration()
        model, data, graphs = state.fit.model, self.inputs.data, self.inputs.graphs
        with host_backend(self.n_threads).running():
            rows = learn_prior(model, data, graphs[0])
            cols = learn_prior(model.transposed(), data.transposed(), graphs[1])
        return replace(
            state,
            priors=(rows, cols),
            mean_weight=1.0 if data.weights is None else float(data.weights.mean()),
        )

    def require_values(self, purpose: str) -> None:
        values = self.inputs.data.values
        if (values != values).any():
            raise InputError(
                f"{purpose} needs the observed values, but this model was saved without them. "
                "Save it with include_data=True, or use to_dense or predict."
            )
