"""From a catalogue of names to the samples that can be used, with a reason for each that cannot."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from splitsense.data.labels import is_blank, natural_order
from splitsense.data.records import Catalog, LeftOut, Source, caseless, describe
from splitsense.data.samples import Form, Unusable, usual_form
from splitsense.data.store import SampleStore
from splitsense.data.tables import IdFinder, Row, read_labels
from splitsense.errors import InputError, some, suggest
from splitsense.progress import Progress
from splitsense.settings.schema import MAX_DEVICES, DataSettings

PROBES = 32
MOST_UNUSABLE = 0.1
"""A larger share of a device's samples, if more than a few, points to a mistake and not to damage."""


@dataclass
class Samples:
    catalog: Catalog
    stores: dict[str, SampleStore]
    ids: list[str]
    """Samples that at least one device can read, in a fixed order."""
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
                f"{catalog.origin}: the device '{name}' is empty: it has no usable pictures or .npy "
                f"arrays{why}. Remove it, or name the others with --devices."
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
    catalog: Catalog, settings: DataSettings, forms: Mapping[str, Form], progress: Progress
) -> Samples:
    """Read each device's samples. `forms` holds those that a trained model has already fixed."""
    stores = {}
    left_out = list(catalog.left_out)
    for name, sources in catalog.sources.items():
        form = forms.get(name) or _find_form(name, sources, settings)
        store = SampleStore(name, sources, form, (settings.cache_mb << 20) // len(catalog.sources), progress)
        if not store.checksums or len(store.left_out) > max(5, MOST_UNUSABLE * len(sources)):
            first = store.left_out[0]
            raise InputError(
                f"{len(store.left_out)} of the {len(sources)} samples of '{name}' cannot be used. "
                f"The first is {first.item}: {first.reason}."
            )
        stores[name] = store
        left_out += store.left_out
    holders = Counter(sample for store in stores.values() for sample in store.checksums)
    if settings.complete_only:
        for sample in [sample for sample, count in holders.items() if count < len(stores)]:
            lacking = [name for name, store in stores.items() if sample not in store.checksums]
            left_out.append(LeftOut("", f"sample {sample}", f"incomplete: missing on {some(lacking)}"))
            del holders[sample]
    if not holders:
        raise InputError(f"{catalog.origin}: no sample is on every device, as data.complete_only asks.")
    return Samples(catalog, stores, sorted(holders, key=natural_order), left_out)


def _find_form(name: str, sources: Mapping[str, Source], settings: DataSettings) -> Form:
    if not sources:
        raise InputError(f"The device '{name}' is empty: none of its samples has a label.")
    ids = list(sources)
    probes = [sources[sample] for sample in ids[:: max(1, len(ids) // PROBES)]]
    try:
        return usual_form(probes, settings.max_pixels, settings.picture_size)
    except Unusable as fault:
        first = describe(probes[0], ids[0])
        raise InputError(f"The samples of '{name}' cannot be used. The first is {first}: {fault}.") from fault
