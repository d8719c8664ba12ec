"""An earlier fit, renumbered to the rows and columns of a new problem."""

from dataclasses import dataclass, replace

import numpy as np

from fastgmc.inputs.observations import Observations, flat_positions
from fastgmc.kernels.cpu import CpuBackend
from fastgmc.methods.intervals import Calibration
from fastgmc.methods.model import Model

SAMPLE = 10_000
LEEWAY = 5


@dataclass(frozen=True)
class WarmStart:
    model: Model
    calibration: Calibration | None
    """That of an earlier posterior, which a chain with no pilot inherits."""
    fresh: np.ndarray
    """For each entry of the new problem, whether the earlier fit never saw it."""

    @classmethod
    def of(
        cls,
        model: Model,
        calibration: Calibration | None,
        before: Observations,
        data: Observations,
        places: list[np.ndarray],
    ) -> "WarmStart":
        """`places` gives each new row's and column's old position, or one past the end."""
        wider = before.shape[0] + 1, before.shape[1] + 1
        now = flat_positions(places[0][data.rows], places[1][data.cols], wider)
        seen = flat_positions(before.rows, before.cols, wider)
        fresh = seen[np.minimum(seen.searchsorted(now), len(seen) - 1)] != now
        return cls(replace(model, spread=None).taking(*places), calibration, fresh)

    def if_useful(self, data: Observations, host: CpuBackend) -> "WarmStart | None":
        """None if it is further from the values than their mean is, as after a change of units."""
        sample = data.subset(np.arange(0, len(data), 1 + len(data) // SAMPLE))
        latent = self.model.latent(host, sample.rows, sample.cols)
        errors, deviations = (np.abs(sample.values - x) for x in (latent, sample.values.mean()))
        # Under a link the latent values rightly stray beyond the observed ones.
        return (
            self
            if errors.mean() <= (LEEWAY if self.model.link else 1) * deviations.mean()
            else None
        )
