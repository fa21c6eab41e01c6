"""Matched samples divided into training, validation and test parts, with their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from splitsense.data.labels import Labels, guess_task, interpret, natural_order, tidy_classes
from splitsense.data.matching import Samples
from splitsense.data.records import LeftOut, caseless, spellings
from splitsense.data.splits import hold_out_groups, hold_out_samples
from splitsense.data.tables import IdFinder, read_ids
from splitsense.errors import InputError, some, suggest
from splitsense.settings.schema import Experiment, SplitSettings
from splitsense.settings.sizing import FEW_SAMPLES

if TYPE_CHECKING:
    from splitsense.data.events import Event

VALIDATION_SHARE = 0.1
VALIDATION_MOST = 500
GROUPS_TO_VALIDATE_BY_GROUP = 10
FEWEST_RECORDINGS_TO_VALIDATE = 200
"""A tenth of fewer would settle nothing, and is missed in training."""


@dataclass(frozen=True)
class Lineage:
    """What an earlier run passes on to one that continues it."""

    classes: Sequence[str] = ()
    parts: Mapping[str, str] = field(default_factory=dict)
    """The part that each of its samples was in."""
    until_s: Mapping[str, float] = field(default_factory=dict)
    """The last moment of each recording that it learned from."""


@dataclass(frozen=True)
class Moments:
    """What only windows have."""

    recordings: list[str]
    times: NDArray[np.int64]
    """The moment that each predicts, in microseconds."""
    last: NDArray[np.float64] | None = None
    """The forecast channel's last value in each."""
    others: NDArray[np.float64] | None = None
    """Its values at other horizons, for the training windows."""
    events: Sequence["Event"] = ()

    def columns(self) -> dict[str, NDArray[Any]]:
        return {"id": np.array(self.recordings, object), "time": self.times / 1e6}


@dataclass
class Dataset:
    samples: Samples
    ids: list[str]
    """The training samples, then the validation samples, then the test samples."""
    sizes: dict[str, int]
    labels: Labels
    groups: dict[str, str]
    left_out: list[LeftOut]
    notes: list[str]
    moments: Moments | None = None

    @property
    def parts(self) -> list[str]:
        return [part for part, size in self.sizes.items() for _ in range(size)]

    def rows(self, part: str) -> NDArray[np.int64]:
        before = list(self.sizes.values())[: list(self.sizes).index(part)]
        return sum(before) + np.arange(self.sizes[part])

    def name(self, row: int) -> str:
        """A sample as people would name it."""
        if self.moments:
            return f"{self.moments.recordings[row]} at {self.moments.times[row] / 1e6:.16g} s"
        return self.ids[row]

    def columns(self) -> dict[str, NDArray[Any]]:
        """What identifies each sample in a table."""
        return self.moments.columns() if self.moments else {"id": np.array(self.ids, object)}

    def fingerprint(self) -> str:
        """Changes when any sample, label or part does."""
        digest = sha256(
            repr((self.ids, self.sizes, self.labels.text, self.moments and self.moments.events)).encode()
        )
        for name, store in self.samples.stores.items():
            digest.update(repr((name, sorted(store.checksums.items()))).encode())
        return digest.hexdigest()


def groups_of(samples: Samples) -> dict[str, str]:
    """Each sample's group; empty if the data has no groups."""
    given = {sample: group for sample in samples.ids if (group := samples.catalog.groups.get(sample))}
    if given and (lacking := [sample for sample in samples.ids if sample not in given]):
        raise InputError(f"{samples.catalog.origin}: some samples have a group, but not {some(lacking)}.")
    spelling = spellings(given.values())
    return {sample: spelling[group] for sample, group in given.items()}


def divide(samples: Samples, experiment: Experiment, lineage: Lineage) -> Dataset:
    split, text, groups = experiment.split, samples.catalog.labels, groups_of(samples)
    origin = str(experiment.data.labels or samples.catalog.origin)
    seed = experiment.seed if split.seed is None else split.seed
    left_out, notes = list(samples.left_out), []

    listed = listed_test(samples.ids, split, groups, left_out)
    open_ids = [sample for sample in samples.ids if sample not in listed]
    if not open_ids:
        raise InputError(f"{split.test_ids or 'split.test_groups'} leaves no samples to train on.")
    open_labels = [text[sample] for sample in open_ids]
    task = experiment.data.task or guess_task(open_labels, origin)
    strata = dict(zip(open_ids, tidy_classes(open_labels), strict=True)) if task == "classification" else {}
    if experiment.private:
        # Devices see which part a sample is in.
        strata = {}

    # What an earlier run learned from would flatter any held-out figure.
    seen = {sample for sample in samples.ids if lineage.parts.get(sample, "test") != "test"}
    test = listed
    if not listed and split.test:
        test = drawn_test(open_ids, split.test, strata, groups, seen, lineage, seed)
    if leaked := len(test & seen):
        notes.append(f"{leaked} test samples have the ids of samples that the earlier run learned from.")
    rest = [sample for sample in samples.ids if sample not in test]
    if (split.test and not test) or len(rest) < 2:
        raise InputError(f"{origin}: {len(samples.ids)} usable samples are too few to train and test on.")
    if groups and (shared := {groups[s] for s in test} & {groups[s] for s in rest}):
        notes.append(f"The test list puts groups on both sides of the split: {some(sorted(shared))}.")

    share = (
        min(VALIDATION_SHARE, VALIDATION_MOST / len(rest)) if split.validation is None else split.validation
    )
    recordings = all(store.form.timing for store in samples.stores.values())
    fixed = experiment.model.encoder == "components"
    fewest = FEW_SAMPLES if fixed else FEWEST_RECORDINGS_TO_VALIDATE if recordings else 0
    if split.validation is None and len(rest) < fewest:
        share = 0
    if share and groups and len({groups[sample] for sample in rest}) >= GROUPS_TO_VALIDATE_BY_GROUP:
        validation = hold_out_groups(rest, share, groups, seed, "validation")
    else:
        validation = hold_out_samples(rest, share, strata, seed, "validation")

    parts = {
        "train": [sample for sample in rest if sample not in validation],
        "validation": [sample for sample in rest if sample in validation],
        "test": [sample for sample in samples.ids if sample in test],
    }
    ids = [sample for part in parts.values() for sample in part]
    labels = interpret([text[sample] for sample in ids], len(rest), task, origin, lineage.classes)
    if task == "classification" and test:
        tested = set(labels.text[len(rest) :])
        if unseen := sorted(tested - set(labels.classes), key=natural_order):
            notes.append(f"Classes only in the test part count as wrong: {some(unseen, 8)}.")
        if untested := [name for name in labels.classes if name not in tested]:
            notes.append(f"Classes with no test sample: {some(untested, 8)}.")
    sizes = {part: len(members) for part, members in parts.items()}
    return Dataset(samples, ids, sizes, labels, groups, left_out, notes)


def listed_test(
    ids: list[str], split: SplitSettings, groups: Mapping[str, str], left_out: list[LeftOut]
) -> set[str]:
    """The test samples that the user named, by id or by group."""
    if split.test_groups:
        if not groups:
            raise InputError("Setting split.test_groups: the data has no groups.")
        known, wanted = set(map(caseless, groups.values())), set(map(caseless, split.test_groups))
        for name in split.test_groups:
            if caseless(name) not in known:
                hint = suggest(name, sorted(set(groups.values())))
                raise InputError(f"Setting split.test_groups: there is no group '{name}'. {hint}")
        return {sample for sample in ids if caseless(groups[sample]) in wanted}
    if not (path := split.test_ids):
        return set()
    finder, rows, test = IdFinder(set(ids)), read_ids(path), set()
    for row in rows:
        if sample := finder.find(path, row):
            test.add(sample)
        else:
            left_out.append(LeftOut("", f"{path}, line {row.line}", f"no such sample: {row.id}"))
    if not test:
        listed = some(row.id for row in rows) or "nothing"
        raise InputError(
            f"{path} has no ids in common with the data. It lists {listed}; samples are {some(ids)}."
        )
    return test


def drawn_test(
    ids: list[str],
    share: float,
    strata: Mapping[str, str],
    groups: Mapping[str, str],
    seen: set[str],
    lineage: Lineage,
    seed: int,
) -> set[str]:
    """A seeded test part. An earlier run's test samples stay in it, and its other samples stay out."""
    kept = {sample for sample in ids if lineage.parts.get(sample) == "test"}
    fresh = [sample for sample in ids if sample not in lineage.parts]
    if groups:
        tested, learned = {groups[sample] for sample in kept}, {groups[sample] for sample in seen}
        kept = {sample for sample in ids if groups[sample] in tested - learned}
        fresh = [sample for sample in fresh if groups[sample] not in tested | learned]
    for pool in (fresh, ids):
        if groups:
            kept |= hold_out_groups(pool, share, groups, seed, "test")
        else:
            kept |= hold_out_samples(pool, share, strata, seed, "test")
        if kept:
            return kept
    if groups:
        raise InputError(
            f"All samples are in the group '{groups[ids[0]]}', so none can be held out to test on."
        )
    return kept
