"""The completion methods, and what they share. Start with solver.py."""
