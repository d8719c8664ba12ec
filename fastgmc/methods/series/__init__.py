"""Series in time: a Gaussian process whose spectrum is learned from the gappy data."""
