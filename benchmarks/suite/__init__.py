"""The asv suite. It generates its data, so it runs anywhere."""
