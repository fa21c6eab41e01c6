"""Networks: encoders, fusion, heads, the published ones, and their sizes."""

Shape = tuple[int, ...]
"""The shape of one sample as a network sees it: channels first, and no batch axis."""
