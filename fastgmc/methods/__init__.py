"""The completion methods, and what they share. Start with fitting.py."""
