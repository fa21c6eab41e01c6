"""What a plan may choose for each device, and the few combinations that are worth trying.

A larger encoder and a longer code are taken to be no less accurate. So for any cost, only the setting in
which each device has all that it can afford needs a run.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from splitsense.errors import InputError
from splitsense.settings.hardware import AIR, Own
from splitsense.settings.schema import Experiment

LEAST_SAVING = 0.02
"""A step down must lower a device's load by this share."""
LEVEL_STEP = 0.9
"""Of the heaviest load, from one setting of a descent to the next."""
MOST_SUBSETS = 8


class Option(NamedTuple):
    """Places in the lists of a `Space`."""

    size: int
    code: int


Choice = Mapping[str, Option]
"""For the devices that are used."""


@dataclass(frozen=True)
class Space:
    sizes: Sequence[dict[str, Any]]
    """Widths, the largest first; or split points, which all give the same function."""
    codes: Sequence[dict[str, Any]]
    """Lengths and codecs, the most bits first."""

    def own(self, experiment: Experiment, name: str, option: Option) -> Own:
        """What the user has set for a device stays."""
        given = experiment.devices.get(name, Own())
        if name == experiment.windows.device:
            return given
        values = self.sizes[option.size] | self.codes[option.code]
        if experiment.on(name, experiment.link).kind == AIR:
            values = self.sizes[option.size]
        return Own(**values | given.model_dump(exclude_none=True))

    def apply(self, experiment: Experiment, choice: Choice) -> Experiment:
        chosen = {name: self.own(experiment, name, option) for name, option in choice.items()}
        return experiment.model_copy(update={"devices": experiment.devices | chosen})

    def steps_down(self, option: Option) -> Iterator[list[Option]]:
        """The ways to spend less, each with its nearest option first."""
        yield [Option(option.size, code) for code in range(option.code + 1, len(self.codes))]
        if "split" in self.sizes[0]:
            yield from ([Option(size, option.code)] for size in range(len(self.sizes)))
        else:
            yield [Option(size, option.code) for size in range(option.size + 1, len(self.sizes))]


def space_of(experiment: Experiment, splits: Sequence[int | str]) -> Space:
    """From the experiment's own sizes down, unless `plan` lists others. `splits` are its network's."""
    plan, model, codec = experiment.plan, experiment.model, experiment.codec
    movable = bool(splits) and AIR not in experiment.link_kinds
    widens = not model.network and model.encoder in (None, "conv", "dense", "summary")
    shortens = bool(model.code_length) and model.fusion == "concat"
    for key, possible in (("splits", movable), ("widths", widens), ("code_lengths", shortens)):
        if getattr(plan, key) and not possible:
            raise InputError(f"Setting plan.{key}: this experiment's model has none to choose.")
    sizes: list[dict[str, Any]] = [{}]
    if movable:
        sizes = [{"split": split} for split in dict.fromkeys(plan.splits or splits)]
    elif widens:
        sizes = [{"width": width} for width in _falling(plan.widths or _halvings(model.width or 16, 3))]
    lengths = _falling(plan.code_lengths or _halvings(model.code_length or 0, 4)) if shortens else [0]
    codecs: dict[int, dict[str, Any]] = {32: {}}
    if whole := re.fullmatch(r"int(\d)", codec.uplink):
        codecs = _codecs(plan.bits or {int(whole[1]), min(int(whole[1]), 2)})
    elif plan.bits or codec.uplink.startswith("float"):
        codecs = _codecs(plan.bits) if plan.bits else codecs | _codecs([8, 4])
    codes: dict[int, dict[str, Any]] = {}
    for length in reversed(lengths):
        for bits, names in codecs.items():
            # Of codes with equally many bits, the longer and coarser one is kept.
            codes[max(length, 1) * bits] = names | ({"code_length": length} if length else {})
    return Space(sizes, [codes[bits] for bits in _falling(list(codes))])


def _codecs(bits: Any) -> dict[int, dict[str, Any]]:
    return {count: {"uplink": f"int{count}", "downlink": f"int{count}"} for count in bits}


def _halvings(most: int, count: int) -> list[int]:
    return [max(1, most >> shift) for shift in range(count)]


def _falling(values: Sequence[int]) -> list[int]:
    return sorted(set(values), reverse=True)


def descent(space: Space, devices: Sequence[str], load: Callable[[str, Option], float]) -> list[Choice]:
    """From all that there is down to the least, each time sparing the device with the heaviest load."""
    choice = {name: Option(0, 0) for name in devices}
    if "split" in space.sizes[0]:
        choice = {
            name: min((Option(size, 0) for size in range(len(space.sizes))), key=lambda o: load(name, o))
            for name in devices
        }
    found, level, movable = [dict(choice)], math.inf, list(devices)
    while movable:
        name = max(movable, key=lambda name: load(name, choice[name]))
        now = load(name, choice[name])
        if now < LEVEL_STEP * level or now <= 1 < level:
            level = now
            found += [dict(choice)] * (choice != found[-1])
        lower = (
            next((option for option in way if load(name, option) < (1 - LEAST_SAVING) * now), None)
            for way in space.steps_down(choice[name])
        )
        if options := [option for option in lower if option]:
            choice[name] = min(options, key=lambda option: load(name, option))
        else:
            movable.remove(name)
    return [*found, *[choice] * (choice != found[-1])]


def subsets(devices: Sequence[str], keep: Sequence[str], *orders: Mapping[str, float]) -> list[list[str]]:
    """All devices; then ever fewer, leaving out the lowest of each order first."""
    found = {tuple(devices): None}
    optional = [name for name in devices if name not in keep]
    for order in orders:
        ranked = sorted(optional, key=order.__getitem__)
        counts = range(1, len(ranked) + bool(keep))
        for count in spread(counts, (MOST_SUBSETS - 1) // len(orders)):
            found[tuple(name for name in devices if name not in ranked[:count])] = None
    return [list(subset) for subset in found]


def spread(items: Sequence[Any], count: int) -> list[Any]:
    """At most so many, evenly from the first to the last."""
    if count >= len(items) or count < 2:
        return list(items[: max(count, 0)])
    return [items[round(index * (len(items) - 1) / (count - 1))] for index in range(count)]
