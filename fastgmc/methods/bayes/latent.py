"""The entries as the chain sees them: standardised latent values, some known only by bounds."""

import numpy as np

from fastgmc.core.entries import EntrySet, Observations
from fastgmc.methods.standard import mean_and_spread
from fastgmc.model.likelihoods import Likelihood

FAR = 1e30  # as good as no bound, and float32 still holds it


class LatentValues:
    """Entry e is exact where ``codes[e]`` is 0, and else lies within ``bounds()[codes[e]]``.

    `codes` is empty if all are exact. A standardised z stands for ``mean + spread * z``.
    """

    def __init__(self, likelihood: Likelihood, data: Observations, whole: EntrySet) -> None:
        """`whole` sets the scale, as a part of the entries may have only one value."""
        self.likelihood = likelihood
        latent = whole.with_values(lambda piece: likelihood.latent(piece.values))
        self.mean, self.spread = mean_and_spread(latent)
        self.codes = np.empty(0, np.uint8)
        if len(likelihood.intervals()):
            self.codes = np.concatenate([likelihood.codes(piece.values) for piece in data.pieces()])

    def standardised(self, piece: Observations) -> np.ndarray:
        """Of a piece's entries: their exact values, or a start within their bounds."""
        return (self.likelihood.latent(piece.values) - self.mean) / self.spread

    def bounds(self) -> np.ndarray:
        """Shape (1 + n_intervals, 2), standardised. Row 0 is not used."""
        bounds = np.vstack([[0, 0], (self.likelihood.intervals() - self.mean) / self.spread])
        return np.where(np.isfinite(bounds), bounds.clip(-FAR, FAR), bounds)

    def adapt(self, means: np.ndarray, deviations: np.ndarray) -> None:
        """Given the standardised latent distributions at a sample of the entries."""
        means, deviations = (self.spread * x.astype(float) for x in (means, deviations))
        self.likelihood = self.likelihood.adapted(self.mean + means, deviations)
