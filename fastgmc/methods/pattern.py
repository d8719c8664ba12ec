"""What the pattern of observed entries says, apart from their values: who rated what."""

import numpy as np
from scipy import linalg

from fastgmc.inputs.observations import Observations
from fastgmc.kernels.cpu import CpuBackend


class Pattern:
    def __init__(self, host: CpuBackend, data: Observations) -> None:
        backend = CpuBackend("cython", np.float32, host.team)
        self.shape = data.shape
        by_row = data.csr(np.ones(len(data), np.float32))
        self.spread = [backend.sparse(matrix) for matrix in (by_row, by_row.T.tocsr())]
        # Unscaled, the vectors would describe little but the fullest rows and columns.
        self.scales = [
            (1 / np.sqrt(1 + data.counts(axis), dtype=np.float32))[:, None] for axis in (0, 1)
        ]

    def singular_vectors(
        self, axis: int, count: int, steps: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Roughly the leading vectors on the rows (axis 0) or columns, and their values."""
        own, other = self.scales[axis], self.scales[1 - axis]
        block = rng.standard_normal((self.shape[axis], count), np.float32)
        for _ in range(steps):
            image = own * self.spread[axis](other * self.spread[1 - axis](own * block))
            # The shift keeps the seeded directions where the pattern has too low a rank.
            shift = 1e-4 * np.linalg.norm(image[:, 0]) / np.linalg.norm(block[:, 0])
            block, lengths = orthonormal(image + shift * block)
        return block, np.sqrt(lengths)


def orthonormal(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gram-Schmidt on the columns, and the length of what was left of each."""
    q, r = linalg.qr(block, mode="economic", check_finite=False)
    return np.multiply(q, np.copysign(1, r.diagonal()), order="C"), np.abs(r.diagonal())
