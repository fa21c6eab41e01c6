"""From a catalogue of names to the samples that can be used, with a reason for each that cannot."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from splitsense.data.labels import is_blank, natural_order
from splitsense.data.records import Catalog, LeftOut, Series, Source, caseless, describe
from splitsense.data.samples import Form
from splitsense.data.store import PROBES, SampleStore, Store, find_form
from splitsense.data.tables import IdFinder, Row, read_labels
from splitsense.errors import InputError, some, suggest
from splitsense.progress import Progress
from splitsense.settings.schema import MAX_DEVICES, Experiment

MAX_NAME_BYTES = 64


@dataclass
class Samples:
    catalog: Catalog
    stores: dict[str, Store]
    ids: list[str]
    """Samples or recordings that at least one device can read, in a fixed order."""
    left_out: list[LeftOut]


def choose_devices(catalog: Catalog, wanted: list[str] | None) -> None:
    """Keep the wanted devices, in a fixed order."""
    for name in wanted or ():
        if name not in catalog.sources:
            raise InputError(f"{catalog.origin} has no device '{name}'. {suggest(name, catalog.sources)}")
    names = sorted(set(wanted or catalog.sources), key=natural_order)
    if not names:
        example = (
            f" For example, {catalog.left_out[0].item}: {catalog.left_out[0].reason}."
            if catalog.left_out
            else ""
        )
        raise InputError(
            f"{catalog.origin} holds no samples: each device needs a sub-folder of them.{example}"
        )
    if len(names) > MAX_DEVICES:
        raise InputError(
            f"{catalog.origin} has {len(names)} devices ({some(names)}); the limit is {MAX_DEVICES}."
        )
    if long := [name for name in names if len(name.encode()) > MAX_NAME_BYTES]:
        raise InputError(f"The device name '{long[0]}' is longer than the limit of {MAX_NAME_BYTES} bytes.")
    others = catalog.sources.keys() - set(names)
    catalog.sources = {name: catalog.sources[name] for name in names}
    catalog.left_out = [entry for entry in catalog.left_out if entry.device not in others]


def require_common_ids(catalog: Catalog) -> None:
    """Refuse a device that has nothing, or nothing in common with the others."""
    holders = Counter(sample for sources in catalog.sources.values() for sample in sources)
    for name, sources in catalog.sources.items():
        if not sources:
            why = next((f" ({e.item}: {e.reason})" for e in catalog.left_out if e.device == name), "")
            raise InputError(
                f"{catalog.origin}: the device '{name}' is empty: it has no usable pictures, .npy "
                f"arrays or .csv series{why}. Remove it, or name the others with --devices."
            )
    for name, sources in catalog.sources.items():
        if len(catalog.sources) > 1 and all(holders[sample] == 1 for sample in sources):
            others = (sample for sample in holders if sample not in sources)
            raise InputError(
                f"{catalog.origin}: the device '{name}' has no ids in common with the others. It has "
                f"{some(sources)}; they have {some(others)}. Views of one event need the same name, or a "
                "data.pattern that picks out the part that is the same."
            )


def apply_label_table(catalog: Catalog, path: Path) -> None:
    """Replace the catalogue's labels, and its groups if the table has any."""
    ids = {sample for sources in catalog.sources.values() for sample in sources}
    finder = IdFinder(ids)
    rows = read_labels(path)
    found: dict[str, Row] = {}
    for row in rows:
        if (sample := finder.find(path, row)) is None:
            catalog.left_out.append(LeftOut("", f"{path}, line {row.line}", f"no such sample: {row.id}"))
            continue
        first = found.setdefault(sample, row)
        for what, one, other in (("labels", first.label, row.label), ("groups", first.group, row.group)):
            if caseless(one) != caseless(other):
                raise InputError(
                    f"{path}: conflicting {what} for '{sample}': '{one}' on line {first.line} "
                    f"and '{other}' on line {row.line}."
                )
    if not found:
        raise InputError(
            f"{path} has no ids in common with {catalog.origin}. It lists "
            f"{some(row.id for row in rows) or 'none'}; the samples are {some(sorted(ids))}."
        )
    catalog.labels = {sample: row.label for sample, row in found.items()}
    catalog.groups = {sample: row.group for sample, row in found.items() if row.group} or catalog.groups


def drop_unlabelled(catalog: Catalog) -> None:
    catalog.labels = {sample: label for sample, label in catalog.labels.items() if not is_blank(label)}
    if not catalog.labels:
        raise InputError(
            f"{catalog.origin} has no labels. Put samples in <device>/<class>/ folders, or pass --labels "
            "a table with the columns id and label."
        )
    for name, sources in catalog.sources.items():
        for sample in [sample for sample in sources if sample not in catalog.labels]:
            catalog.left_out.append(LeftOut(name, describe(sources.pop(sample), sample), "no label"))


def open_samples(
    catalog: Catalog, experiment: Experiment, forms: Mapping[str, Form], progress: Progress
) -> Samples:
    """Read each device's samples. `forms` holds those that a trained model has already fixed."""
    stores: dict[str, Store] = {}
    settings, left_out = experiment.data, list(catalog.left_out)
    cache_bytes = (settings.cache_mb << 20) // len(catalog.sources)
    for name, sources in catalog.sources.items():
        if not sources:
            raise InputError(f"The device '{name}' is empty: none of its samples has a label.")
        if name in catalog.openers:
            stores[name] = catalog.openers[name](sources, experiment, progress)
        else:
            stores[name] = open_store(name, sources, experiment, forms.get(name), cache_bytes, progress)
        left_out += stores[name].left_out
    holders = Counter(sample for store in stores.values() for sample in store.checksums)
    if settings.complete_only:
        for sample in [sample for sample, count in holders.items() if count < len(stores)]:
            lacking = [name for name, store in stores.items() if sample not in store.checksums]
            left_out.append(LeftOut("", f"sample {sample}", f"incomplete: missing on {some(lacking)}"))
            del holders[sample]
    if not holders:
        raise InputError(f"{catalog.origin}: no sample is on every device, as data.complete_only asks.")
    return Samples(catalog, stores, sorted(holders, key=natural_order), left_out)


def open_store(
    name: str,
    sources: Mapping[str, Source],
    experiment: Experiment,
    form: Form | None,
    cache_bytes: int,
    progress: Progress,
) -> Store:
    if form.timing if form else experiment.windowed or _are_recordings(sources):
        from splitsense.data.recordings import form_of, read_recordings
        from splitsense.data.windows import WindowStore

        found = read_recordings(name, sources, experiment, form, cache_bytes, progress)
        return WindowStore(found, form or form_of(found, experiment.windows))
    return SampleStore(
        name, sources, form or find_form(name, sources, experiment.data), cache_bytes, progress
    )


def _are_recordings(sources: Mapping[str, Source]) -> bool:
    """Whether most are series or folders."""
    probes = list(sources.values())[:: max(1, len(sources) // PROBES)]
    paths = [Path(source) for source in probes if isinstance(source, str | PathLike)]
    count = sum(isinstance(source, Series) for source in probes)
    return 2 * (count + sum(path.suffix.lower() == ".csv" or path.is_dir() for path in paths)) > len(probes)
