"""The fused loss-and-gradient kernels, and the backends that run them."""

from fastgmc.kernels.losses import Entries, masked_residual, zoomout_gradient

__all__ = ["Entries", "masked_residual", "zoomout_gradient"]
