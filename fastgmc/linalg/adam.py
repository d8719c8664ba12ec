"""Adam's direction of descent, with a short memory, for a few dozen steps on a few weights."""

import numpy as np

FORGETTING = 0.5  # the share of the mean slope that each new slope takes


class Adam:
    """`forgetting` is that of the mean square. A slope far below `flat` makes a short step."""

    def __init__(self, size: int, forgetting: float, flat: float) -> None:
        self.forgetting, self.flat, self.n_steps = forgetting, flat, 0
        self._mean, self._square = np.zeros((2, size))

    def direction(self, slope: np.ndarray) -> np.ndarray:
        """Downhill, with items of about 1 where the slopes so far agree."""
        self.n_steps += 1
        self._mean += (slope - self._mean) * max(FORGETTING, 1 / self.n_steps)
        self._square += (slope**2 - self._square) * max(self.forgetting, 1 / self.n_steps)
        return -self._mean / (np.sqrt(self._square) + self.flat)
