"""Check what callers pass in, and convert it once."""
