"""Spectral geometric matrix completion. Start with objective.py, then descent.py."""
