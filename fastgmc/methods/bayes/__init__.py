"""Bayesian completion on graphs, by Gibbs sampling. Start with chain.py."""
