"""How long jobs tell a terminal, or anything else, how far they are."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the work done and the work in all."""


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""
