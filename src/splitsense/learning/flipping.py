"""Randomised response: each training label is replaced at random, once, before any gradient depends on it."""

import hmac
import math
import secrets
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from splitsense.errors import InputError
from splitsense.learning.objective import Values
from splitsense.storage import write_bytes

SECRET_BYTES = 32


def stored_secret(path: Path) -> bytes:
    if not path.exists():
        write_bytes(path, secrets.token_bytes(SECRET_BYTES), private=True)
    if len(secret := path.read_bytes()) < SECRET_BYTES:
        raise InputError(f"{path} is too short for a secret: it needs {SECRET_BYTES} random bytes.")
    return secret


def flip_chance(epsilon: float, classes: int) -> float:
    """Of each wrong class. The true one is e**epsilon times as likely."""
    return 1 / (math.exp(epsilon) + classes - 1)


def flipped(ids: Sequence[str], labels: Values, classes: int, epsilon: float, secret: bytes) -> Values:
    """Training again reveals nothing new, since a draw depends on nothing else.

    Another label or epsilon gets a fresh draw: with the same one, two runs would show which were unflipped.
    """
    cases = (f"{epsilon:g} {classes} {label:g} {sample}" for sample, label in zip(ids, labels, strict=True))
    draws = np.array(
        [int.from_bytes(hmac.digest(secret, case.encode(), "sha256")[:8]) / 2**64 for case in cases]
    )
    chosen = np.floor(draws / flip_chance(epsilon, classes))
    return np.where(chosen < classes, chosen, labels)
