"""Matrix completion on graphs, by ADMM. Start with admm.py."""
