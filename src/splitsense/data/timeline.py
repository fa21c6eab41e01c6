"""Windows of continuous recordings, divided into parts that share no reading."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from splitsense.data.cutting import Reals, Target, cut, event_labels
from splitsense.data.dataset import (
    GROUPS_TO_VALIDATE_BY_GROUP,
    VALIDATION_SHARE,
    Dataset,
    Lineage,
    Moments,
    drawn_test,
    groups_of,
    listed_test,
)
from splitsense.data.events import BACKGROUND, Event
from splitsense.data.labels import Labels, interpret
from splitsense.data.matching import Samples
from splitsense.data.records import LeftOut
from splitsense.data.splits import hold_out_groups, hold_out_samples
from splitsense.data.stamps import SECOND, Times, microseconds
from splitsense.data.store import Store
from splitsense.data.windows import WindowStore, window_ids
from splitsense.errors import InputError, some
from splitsense.settings.schema import Experiment
from splitsense.settings.windows import OTHER_HORIZONS

RECORDINGS_TO_TEST_WHOLE = 5
EVENTS_VALIDATION_SHARE = 0.2
"""Events are few, and their threshold rests on those held out."""
Ends = dict[str, Times]
"""The ends of the windows of each recording."""


def window_stores(stores: Mapping[str, Store]) -> dict[str, WindowStore]:
    return {name: store for name, store in stores.items() if isinstance(store, WindowStore)}


def moments_of(parts: Sequence[Ends], experiment: Experiment) -> tuple[list[str], Moments]:
    """The windows' ids, and when each predicts."""
    pieces = [piece for part in parts for piece in part.items()]
    recordings = [recording for recording, ends in pieces for _ in range(len(ends))]
    times = np.concatenate([ends for _, ends in pieces]) + microseconds(experiment.windows.horizon_s or 0)
    return [sample for piece in pieces for sample in window_ids(*piece)], Moments(recordings, times)


def divide_windows(
    samples: Samples, experiment: Experiment, lineage: Lineage, events: Sequence[Event]
) -> Dataset:
    stores, windows = window_stores(samples.stores), experiment.windows
    left_out, notes = list(samples.left_out), list[str]()
    target, horizon = Target.of(windows, stores), microseconds(windows.horizon_s or 0)
    ends = cut(stores, samples.ids, windows)
    if target:
        ends = _with_targets(ends, target, horizon)
    left_out += [
        LeftOut(
            "",
            f"recording {name}",
            "no window: too short between gaps" + ", or nothing to forecast" * bool(target),
        )
        for name in samples.ids
        if name not in ends
    ]
    by_recording: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        by_recording[event.recording].append(event)
    # A target's reading can lie half an interval after the moment predicted.
    slack = microseconds(0.51 * target.store.timing.interval_s) if target else 0
    apart = horizon + slack + max(store.reach for store in stores.values())
    groups = groups_of(replace(samples, ids=list(ends)))
    strata = {
        name: min(event.label for event in found)
        for name, found in by_recording.items()
        if not experiment.private
    }
    parts = _parts(ends, apart, experiment, lineage, groups, strata, left_out, notes)
    sizes = {part: sum(map(len, members.values())) for part, members in parts.items()}
    if sizes["train"] < 2 or (experiment.split.test and not sizes["test"]):
        raise InputError(
            f"{samples.catalog.origin}: {sum(map(len, ends.values()))} windows are too few to train and test "
            f"on, with {apart / SECOND:.4g} s between the two. Shorten --look-back or --horizon."
        )
    ids, moments = moments_of(list(parts.values()), experiment)
    pieces = [piece for part in parts.values() for piece in part.items()]
    if target:
        values = np.concatenate([target.at(name, found + horizon)[0] for name, found in pieces])
        labels = Labels("forecast", [], values, list(map(repr, values.tolist())))
        moments = replace(
            moments,
            last=np.concatenate([target.latest(*piece) for piece in pieces]),
            others=np.concatenate([_others(target, *piece, horizon) for piece in parts["train"].items()]),
        )
    else:
        stride = microseconds(windows.stride_s or 0)
        text = [
            label
            for name, found in pieces
            for label in event_labels(found + horizon, by_recording[name], stride, BACKGROUND)
        ]
        _require_events(text, sizes, events, moments, experiment)
        left_out += _unseen(events, pieces, horizon, stride)
        known = sizes["train"] + sizes["validation"]
        labels = interpret(
            text, known, "events", str(experiment.data.labels), lineage.classes or [BACKGROUND]
        )
        moments = replace(moments, events=events)
    for store in stores.values():
        _require_overlap(store, ids, notes)
    by_window = {sample: groups[name] for sample, name in zip(ids, moments.recordings, strict=True) if groups}
    return Dataset(samples, ids, sizes, labels, by_window, left_out, notes, moments)


def _with_targets(ends: Ends, target: Target, horizon: int) -> Ends:
    kept = {}
    for name in [name for name in ends if name in target.store.checksums]:
        values, times = target.at(name, (found := ends[name]) + horizon)
        if (known := ~np.isnan(values) & (times > found) & target.store.covers(name, found, horizon)).any():
            kept[name] = found[known]
    if not kept:
        raise InputError(
            f"No window has a reading of '{target.store.device}' {horizon / SECOND:g} s after it, with no "
            "gap between. Shorten --horizon or --look-back."
        )
    return kept


def _others(target: Target, recording: str, ends: Times, horizon: int) -> Reals:
    """Nothing after the last training target is among them."""
    values, times = target.at(
        recording, ends[:, None] + (horizon * np.array(OTHER_HORIZONS)).astype(np.int64)
    )
    return np.where(times <= ends[-1] + horizon, values, np.nan)


def _parts(
    ends: Ends,
    apart: int,
    experiment: Experiment,
    lineage: Lineage,
    groups: Mapping[str, str],
    strata: Mapping[str, str],
    left_out: list[LeftOut],
    notes: list[str],
) -> dict[str, Ends]:
    """Whole recordings are held out where there are enough, and else the last part of each."""
    split, names = experiment.split, list(ends)
    seed = experiment.seed if split.seed is None else split.seed
    seen = {name for name in names if lineage.parts.get(name, "test") != "test"}
    tested = listed_test(names, split, groups, left_out)
    if (
        not tested
        and split.test
        and (len(set(groups.values())) > 1 or len(names) >= RECORDINGS_TO_TEST_WHOLE)
    ):
        tested = drawn_test(
            names, split.test, strata, groups if len(set(groups.values())) > 1 else {}, seen, lineage, seed
        )
    if shared := {groups[n] for n in groups if n in tested} & {groups[n] for n in groups if n not in tested}:
        notes.append(f"Groups are on both sides of the split: {some(sorted(shared))}.")
    rest, test = _hold_out(ends, tested, split.test, apart)
    # What an earlier run learned from would flatter the test.
    since = {name: microseconds(lineage.until_s[name]) for name in test if name in lineage.until_s}
    unseen = {name: found[found > since.get(name, found[0] - 1)] for name, found in test.items()}
    if any(map(len, unseen.values())):
        test = {name: found for name, found in unseen.items() if len(found)}
    elif test:
        notes.append(f"The earlier run learned from all of the test part ({some(test)}), which flatters it.")

    usual = VALIDATION_SHARE if experiment.windows.forecast else EVENTS_VALIDATION_SHARE
    share, validated = usual if split.validation is None else split.validation, set[str]()
    if share and len({groups[name] for name in rest if groups}) >= GROUPS_TO_VALIDATE_BY_GROUP:
        validated = hold_out_groups(list(rest), share, groups, seed, "validation")
    elif len(rest) >= GROUPS_TO_VALIDATE_BY_GROUP:
        validated = hold_out_samples(list(rest), share, strata, seed, "validation")
    train, validation = _hold_out(rest, validated, share, apart)
    return {"train": train, "validation": validation, "test": test}


def _hold_out(ends: Ends, whole: set[str], share: float, apart: int) -> tuple[Ends, Ends]:
    """What is kept and what is held out: these whole recordings, or else this share of each."""
    kept: Ends = {}
    held: Ends = {}
    for name, found in ends.items():
        if whole:
            (held if name in whole else kept)[name] = found
            continue
        kept[name] = found[: max(1, round((1 - share) * len(found)))]
        if len(later := found[found > kept[name][-1] + apart]):
            held[name] = later
        else:
            kept[name] = found
    return kept, held


def _unseen(
    events: Sequence[Event], pieces: Sequence[tuple[str, Times]], horizon: int, stride: int
) -> list[LeftOut]:
    moments: dict[str, Times] = defaultdict(lambda: np.empty(0, np.int64))
    for name, ends in pieces:
        moments[name] = np.append(moments[name], ends + horizon)
    return [
        LeftOut(
            "",
            f"the {event.label} in {event.recording} at {event.start / SECOND:.14g} s",
            "event in no window: it lies outside the recording, in a gap, or between two parts",
        )
        for event in events
        if not np.diff(moments[event.recording].searchsorted([event.start, event.last(stride) + 1]))
    ]


def _require_events(
    labels: list[str],
    sizes: Mapping[str, int],
    events: Sequence[Event],
    moments: Moments,
    experiment: Experiment,
) -> None:
    if set(labels[: sizes["train"]]) <= {BACKGROUND}:
        first, last = min(event.start for event in events), max(event.end for event in events)
        raise InputError(
            f"{experiment.data.labels}: no event falls in the training part. The events lie from "
            f"{first / SECOND:.12g} to {last / SECOND:.12g} s, and the windows from "
            f"{moments.times.min() / SECOND:.12g} to {moments.times.max() / SECOND:.12g} s."
        )


def _require_overlap(store: WindowStore, ids: list[str], notes: list[str]) -> None:
    if not (held := store.positions(ids) >= 0).any():
        raise InputError(
            f"'{store.device}' has none of the windows: each meets a pause of over "
            f"{store.timing.gap_s:.4g} s in its readings. Raise windows.gap_s, or leave it out."
        )
    if held.mean() < 0.9:
        notes.append(f"{store.device} lacks {1 - held.mean():.0%} of the windows, and is silent in them.")
