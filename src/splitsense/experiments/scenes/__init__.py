"""Data folders from simulated scenes and from raw captures."""
