"""A fitted model: offsets and factors in float64, and for a posterior, its spread and link."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastgmc.kernels.cpu import CpuBackend
from fastgmc.methods.link import Link


@dataclass(frozen=True)
class Spread:
    """A new latent value's variance, in units of `scale` squared: noise, plus each node's doubt."""

    scale: float
    row_noise: np.ndarray
    col_noise: np.ndarray
    row_doubt: np.ndarray
    col_doubt: np.ndarray

    def at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The standard deviation."""
        variance = self.row_noise[rows] * self.col_noise[cols]
        return self.scale * np.sqrt(variance + self.row_doubt[rows] + self.col_doubt[cols])


@dataclass(frozen=True)
class Model:
    """The latent estimate is ``row_offsets[:, None] + col_offsets + left @ right.T``."""

    row_offsets: np.ndarray
    col_offsets: np.ndarray
    left: np.ndarray
    right: np.ndarray
    link: Link | None = None
    spread: Spread | None = None

    def latent(self, host: CpuBackend, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        estimate = host.sampled_product(rows, cols, self.left, self.right)
        estimate += self.row_offsets[rows]
        estimate += self.col_offsets[cols]
        return estimate

    def at(self, host: CpuBackend, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        latent = self.latent(host, rows, cols)
        return self.moments(latent, rows, cols)[0] if self.link else latent

    def moments(
        self, latent: np.ndarray, rows: np.ndarray, cols: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A new measurement's mean and standard deviation. With no posterior, the latter is 1."""
        deviation = self.spread.at(rows, cols) if self.spread else np.ones_like(latent)
        return self.link.moments(latent, deviation) if self.link else (latent, deviation)

    def variety(self, axis: int, scale: float) -> float:
        """The variance of the estimates between rows (axis 0) or columns, over `scale` squared."""
        offsets = (self.row_offsets, self.col_offsets)[axis]
        own, other = (
            factor / np.sqrt(scale) for factor in (self.left, self.right)[:: 1 - 2 * axis]
        )
        own = own - own.mean(axis=0)
        products = np.vdot(own.T @ own, other.T @ other) / len(own) / len(other)
        return float(np.var((offsets - offsets[0]) / scale) + products)

    def with_average_node(self) -> "Model":
        """The model with one more row and column: the average of the others, but less sure."""

        def extended(part: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray:
            return np.concatenate([part, [part.mean(axis=0) if extra is None else extra]])

        spread = self.spread
        if spread:
            unknown = [
                doubt.mean() + self.variety(axis, spread.scale)
                for axis, doubt in enumerate((spread.row_doubt, spread.col_doubt))
            ]
            noise = extended(spread.row_noise), extended(spread.col_noise)
            spread = Spread(
                spread.scale,
                *noise,
                extended(spread.row_doubt, unknown[0]),
                extended(spread.col_doubt, unknown[1]),
            )
        parts: dict[str, Any] = {
            name: extended(getattr(self, name))
            for name in ("row_offsets", "col_offsets", "left", "right")
        }
        return replace(self, **parts, spread=spread)
