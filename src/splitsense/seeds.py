"""Randomness derived from a seed and a purpose, so that no result depends on what ran before."""

from hashlib import blake2b

import numpy as np


def derive(seed: int, *purpose: object) -> int:
    """A 63-bit number that depends on these arguments alone, such as (seed, party, step)."""
    text = "\0".join(map(str, (seed, *purpose)))
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) >> 1


def generator(seed: int, *purpose: object) -> np.random.Generator:
    return np.random.default_rng(derive(seed, *purpose))
