"""Raw radar captures, read a few frames at a time."""
