"""The experiments of both papers: ``python -m benchmarks.reproduce``."""
