"""Graphs on the rows or the columns of a matrix."""

from fastgmc.graphs.spectral import laplacian, spectrum

__all__ = ["laplacian", "spectrum"]
