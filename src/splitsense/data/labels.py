"""What the labels are: classes or numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from splitsense.data.records import caseless, spellings
from splitsense.errors import InputError, some
from splitsense.settings.schema import MAX_CLASSES, Task

FEW_CLASSES = 20
_BLANKS = {"", "nan", "n/a", "na", "<na>", "null", "inf", "-inf", "+inf"}
_BLANKS |= {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}


def _number_pattern(point: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '’\u00a0\u202f]\d{{3}})+|\d+)"  # noqa: RUF001
    return re.compile(rf"[+\-−]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][+-]?\d{{1,3}})?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


@dataclass(frozen=True)
class Labels:
    task: Task
    classes: list[str]
    """The classes that the model can predict; none in regression."""
    values: NDArray[np.float64]
    """For each sample its number, or its class's position: -1 for a class that training never saw."""
    text: list[str]


def is_blank(label: str) -> bool:
    return label.casefold() in _BLANKS


def natural_order(text: str) -> tuple[list[tuple[int, str]], str]:
    """A sort key under which radar_2 comes before radar_10."""
    parts = enumerate(re.split(r"([0-9]+)", text))
    return [(len(part.lstrip("0")), part.lstrip("0")) if odd % 2 else (0, part) for odd, part in parts], text


def numbers_among(texts: Sequence[str], origin: str, commas: bool = False) -> dict[str, float]:
    """The value of each text that is a number, by the decimal sign that fits most. `commas` settles a tie."""
    distinct = set(texts)
    point, comma = (
        {text: _value(text, sign) for text in distinct if pattern.fullmatch(text)}
        for sign, pattern in _NUMBER.items()
    )
    if commas:
        return max(comma, point, key=len)
    if point.keys() == comma.keys() and (unclear := sorted(text for text in point if "," in text)):
        raise InputError(
            f"{origin}: the comma in '{unclear[0]}' could mark decimals or thousands. "
            "Write a decimal point and no thousands separator."
        )
    return max(point, comma, key=len)


def numbers(labels: Sequence[str], origin: str) -> dict[str, float] | None:
    """Each label's value, if all are numbers written with the same decimal sign."""
    distinct = set(labels)
    if any(all(map(pattern.fullmatch, distinct)) for pattern in _NUMBER.values()):
        return numbers_among(labels, origin)
    return None


def _value(text: str, point: str) -> float:
    return float(re.sub(rf"[^\d{point}eE+\-]", "", text.replace("−", "-")).replace(",", "."))


def guess_task(labels: Sequence[str], origin: str) -> Task:
    """Fractions are numbers. Whole numbers are classes if they are few, or a well-filled 0, 1, 2, ..."""
    distinct = set(labels)
    scattered = len(distinct) > FEW_CLASSES and len(labels) < 3 * len(distinct)
    if (values := numbers(labels, origin)) is None:
        words = sorted(text for text in distinct if not any(p.fullmatch(text) for p in _NUMBER.values()))
        fractions = [text for text in distinct.difference(words) if re.search(r"[.,]\d*[1-9]", text)]
        if scattered or len(fractions) > len(words):
            raise InputError(
                f"{origin}: the labels look like neither classes ({len(distinct)} different ones among "
                f"{len(labels)}) nor numbers ({some(map(repr, words)) or 'mixed decimal signs'}). "
                "Correct them, or pass --task classification."
            )
        return "classification"
    found = set(values.values())
    if not all(value.is_integer() for value in found):
        return "regression"
    counted = min(found) in (0, 1) and max(found) <= len(found) * 1.1 and not scattered
    return "classification" if len(found) <= FEW_CLASSES or counted else "regression"


def tidy_classes(labels: Sequence[str]) -> list[str]:
    """One spelling for each class: `Walk` and `walk` are one, and so are `3` and `3.0`."""
    whole = [re.sub(r"^(-?\d+)[.,]0+$", r"\1", label) for label in labels]
    spelling = spellings(whole)
    return [spelling[label] for label in whole]


def interpret(labels: Sequence[str], known: int, task: Task, origin: str, earlier: Sequence[str]) -> Labels:
    """Labels as numbers. Only the first `known`, and an earlier model, decide which classes exist."""
    if task == "regression":
        values = numbers(labels, origin)
        if values is None or not all(abs(value) < 1e30 for value in values.values()):
            words = sorted({text for text in labels if not _NUMBER["."].fullmatch(text)})
            raise InputError(f"{origin}: regression needs finite numbers, not {some(map(repr, words))}.")
        return Labels(task, [], np.array([values[text] for text in labels]), list(labels))
    text = tidy_classes(labels)
    # The model's spelling of a class is the earlier model's, or else that of the training labels.
    spelling = {caseless(name): name for name in [*tidy_classes(labels[:known]), *earlier]}
    text = [spelling.get(caseless(name), name) for name in text]
    classes = [*earlier, *sorted(set(text[:known]) - set(earlier), key=natural_order)]
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"{origin}: the training samples have {len(classes)} classes ({some(classes)}); "
            f"classification needs 2 to {MAX_CLASSES:,}."
        )
    position = {name: index for index, name in enumerate(classes)}
    return Labels(task, classes, np.array([position.get(name, -1) for name in text], dtype=float), text)
