"""Entries that stay on a Dask cluster. Start with shards.py."""
