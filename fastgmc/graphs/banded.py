"""Chains, such as time, have banded Laplacians, which are cheap to factor."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee


class Band:
    """An order of the nodes in which no edge is longer than `width`. `place` is its inverse."""

    def __init__(self, laplacian: sparse.csr_array) -> None:
        self.order = reverse_cuthill_mckee(laplacian, symmetric_mode=True)
        self.place = np.empty_like(self.order)
        self.place[self.order] = np.arange(len(self.order))
        self._entries = laplacian.tocoo()
        self._lengths = self.place[self._entries.row] - self.place[self._entries.col]
        self.width = int(self._lengths.max(initial=0))

    def cholesky(self, strength: float) -> np.ndarray:
        """The lower factor of ``I + strength * L``, in this order and LAPACK's banded form."""
        bands, lower = np.zeros((self.width + 1, len(self.order))), self._lengths >= 0
        places = self._lengths[lower], self.place[self._entries.col[lower]]
        bands[places] = strength * self._entries.data[lower]
        bands[0] += 1
        return linalg.cholesky_banded(bands, lower=True, overwrite_ab=True, check_finite=False)
