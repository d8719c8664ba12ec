"""Problems to try methods on: generated, or as published. Loaders need the data extra."""

from fastgmc.datasets.dataset import Dataset, cold_start_split, random_split
from fastgmc.datasets.published import load_monti, load_movielens_100k
from fastgmc.datasets.synthetic import band_limited, communities, ratings

__all__ = [
    "Dataset",
    "band_limited",
    "cold_start_split",
    "communities",
    "load_monti",
    "load_movielens_100k",
    "random_split",
    "ratings",
]
