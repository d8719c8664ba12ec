"""A Gaussian copula with a full covariance, for tables. Start with solver.py."""
