"""From a job to its samples, found, divided and with every open setting decided."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from splitsense.data import matching
from splitsense.data.dataset import Dataset, Lineage, divide
from splitsense.data.layouts import Entry, Filmed, catalogue, folder_key, read_layout
from splitsense.data.records import Catalog, LeftOut, collect
from splitsense.data.samples import Form
from splitsense.data.tables import read_labels
from splitsense.errors import InputError, printable, some, suggest
from splitsense.experiments.job import Job
from splitsense.experiments.scenes.simulated import TEST_IDS, SimulatedFolder
from splitsense.experiments.sources import default_places
from splitsense.progress import Progress
from splitsense.settings.files import update
from splitsense.settings.recipes import Values, device_number, is_on_device
from splitsense.settings.schema import HETSL, Experiment, ModelSettings, SplitSettings
from splitsense.settings.sizing import sized
from splitsense.storage import read_json, read_table

log = logging.getLogger("splitsense")


def find_samples(job: Job) -> Catalog:
    """Every sample by name, for the chosen devices."""
    data = job.experiment.data
    if job.holders:
        catalog = _survey(job)
    elif job.records is not None or job.folder is None:
        catalog = collect("the arrays", job.records or ())
    elif not job.folder.is_dir():
        raise InputError(f"{job.folder} is not a folder.")
    elif data.reader:
        catalog = collect(str(job.folder), job.parts.find("data.reader", data.reader, {})(job.folder))
    else:
        catalog = read_layout(job.folder, data.pattern, filmed := _filmed(job))
        if data.pattern and job.forms and not catalog.sources:
            # The pattern came with a trained model; new data need not follow it.
            catalog = read_layout(job.folder, None, filmed)
    wanted, own = data.devices, job.experiment.windows.device
    if job.predicting:
        matching.choose_devices(catalog, wanted)
        return catalog
    for name in () if job.holders and wanted else job.experiment.devices:
        if name not in catalog.sources and name not in job.forms:
            raise InputError(
                f"Setting devices.{name}: there is no such device. {suggest(name, catalog.sources)}"
            )
    matching.choose_devices(catalog, [*wanted, own] if wanted and own in catalog.sources else wanted)
    return catalog


def _recordings(experiment: Experiment) -> set[str] | None:
    """Folders of numbered files are classes, unless windows are cut (None) or the labels name them."""
    labels = experiment.data.labels
    return (
        None
        if experiment.windowed
        else {folder_key(row.id) for row in (read_labels(labels) if labels else ())}
    )


def _filmed(job: Job) -> Filmed:
    named = _recordings(job.experiment)
    filming = {name for name, form in job.forms.items() if form.timing and not job.experiment.data.labels}
    return lambda device, folder: named is None or device in filming or folder_key(folder) in named


def _survey(job: Job) -> Catalog:
    named = _recordings(job.experiment)
    found = [
        Entry(f"{name}/{path}", framed)
        for name, holder in job.holders.items()
        for path, framed in holder.list(named)
    ]
    catalog = catalogue("the devices' folders", "", found)
    catalog.sources = {name: catalog.sources.get(name, {}) for name in job.holders}
    catalog.openers = {name: holder.open for name, holder in job.holders.items()}
    return catalog


def find_labelled_samples(job: Job) -> tuple[Job, Catalog]:
    """The samples to train on, and the job with its on-device sensor chosen."""
    catalog, experiment = find_samples(job), job.experiment
    names = list(catalog.sources)
    if is_on_device(experiment.recipe) and names != [experiment.coordinator]:
        number = device_number(experiment.recipe) or (1 if len(names) == 1 else 0)
        if not 1 <= number <= len(names):
            raise InputError(
                f"The recipe {experiment.recipe} trains on one device of {some(names, 8)}. "
                f"Use ed-1 to ed-{len(names)}, or on-device with --devices NAME."
            )
        matching.choose_devices(catalog, chosen := [names[number - 1]])
        job = replace(job, experiment=update(experiment, {"data.devices": chosen, "coordinator": chosen[0]}))
    elif experiment.coordinator is not None and experiment.coordinator not in names:
        hint = suggest(experiment.coordinator, names)
        key = "windows.forecast" if experiment.windows.forecast else "coordinator"
        raise InputError(f"Setting {key}: '{experiment.coordinator}' is not one of the devices. {hint}")
    for key, own in job.outranked.items():
        if own | {experiment.coordinator} >= set(names):
            raise InputError(f"Setting {key} would change nothing: each device has its own, under [devices].")
    matching.require_common_ids(catalog)
    if experiment.windowed:
        return job, catalog
    if (
        experiment.windows.look_back_s is not None
        or experiment.windows.horizon_s
        or experiment.windows.stride_s
    ):
        raise InputError(
            "Windows are cut for --forecast, or for --labels with the columns id, start, end and label."
        )
    if experiment.data.labels:
        matching.apply_label_table(catalog, experiment.data.labels)
    matching.drop_unlabelled(catalog)
    return job, catalog


def read_dataset(
    job: Job, progress: Progress, samples: matching.Samples | None = None
) -> tuple[Job, Dataset]:
    """The divided data, and the job with every open setting decided. `samples` saves reading them again."""
    job, catalog = find_labelled_samples(job)
    experiment, lineage = (
        update(job.experiment, default_places(job.experiment, list(catalog.sources))),
        Lineage(),
    )
    if earlier := experiment.start_from:
        table = read_table(earlier / "samples.csv")
        # Rows of arrays have no identity to recognise them by.
        # A recording that was cut in time counts as learned from.
        parts = dict(zip(table["id"][::-1], table["part"][::-1], strict=True)) if job.records is None else {}
        learned = table[table["part"] != "test"]
        until = (
            learned["time"].astype(float).groupby(learned["id"]).max().to_dict() if "time" in table else {}
        )
        lineage = Lineage(
            read_json(earlier / "metrics.json")["classes"] or (), parts, {str(k): v for k, v in until.items()}
        )
    if experiment.windowed:
        from splitsense.experiments.windowing import read_windows

        listed = _with_own_test_list(experiment, job.folder)
        decided, dataset = read_windows(catalog, listed, job.forms, lineage, progress, samples)
        experiment = update(experiment, decided)
    else:
        samples = samples or matching.open_samples(catalog, experiment, job.forms, progress)
        dataset = divide(samples, _with_own_test_list(experiment, job.folder), lineage)
    samples = dataset.samples
    if experiment.coverage and not dataset.sizes["validation"]:
        dataset.notes.append(
            "With no validation part the interval is not calibrated, and is likely too narrow."
        )
    if job.folder and experiment.scene.kind:
        dataset.notes += SimulatedFolder(job.folder).facts["notes"]
    if absent := [name for name in job.forms if name not in samples.stores]:
        dataset.notes.append(f"The new data lacks {some(absent)}; their weights are kept as they were.")
    forms, task = [store.form for store in samples.stores.values()], dataset.labels.task
    if experiment.training.scheme == "flipped" and not dataset.labels.classes:
        raise InputError(f"{experiment.recipe} flips classes, and these labels are numbers. Use label-free.")
    summarised = not experiment.model.encoder and (
        task == "forecast"
        or (task != "events" and all(form.timing and len(form.shape) == 2 for form in forms))
    )
    chosen = sized(experiment, dataset.sizes["train"], task, summarised)
    if experiment.model.network == HETSL:
        chosen |= _common_frames(experiment.model, forms)
    return replace(job, experiment=update(experiment, chosen)), dataset


def _common_frames(model: ModelSettings, forms: Sequence[Form]) -> Values:
    """The fastest camera's frames, or under Disc the slowest one's."""
    rates = [(form.shape[0], -form.timing.step_s) for form in forms if form.timing and len(form.shape) == 4]
    frames, step_s = (min if model.interpolation == "disc" else max)(rates, default=(1, 0.0))
    return {"model.frames": model.frames or frames, "model.frame_s": model.frame_s or abs(step_s)}


def _with_own_test_list(experiment: Experiment, folder: Path | None) -> Experiment:
    """A simulation from recorded motion keeps whole clips for the test, and a walk may have its own."""
    split = experiment.split
    if not (
        folder
        and (experiment.scene.motions or experiment.scene.test_samples)
        and (folder / TEST_IDS).exists()
    ):
        return experiment
    if split.test_ids or split.test_groups or not split.test:
        return experiment
    if split.test != SplitSettings().test:
        raise InputError(
            f"Setting split.test = {split.test:g}: this scene has its own test part. "
            f"The test samples are those in {folder / TEST_IDS}; --test-ids names others."
        )
    return update(experiment, {"split.test_ids": folder / TEST_IDS})


def warn_of(left_out: Sequence[LeftOut], notes: Sequence[str] = ()) -> None:
    """Say what was left out: the first few of each kind by name."""
    kinds = Counter(entry.kind for entry in left_out)
    shown: Counter[str] = Counter()
    for entry in left_out:
        shown[entry.kind] += 1
        if shown[entry.kind] <= 3:
            log.warning("Left out %s: %s", printable(entry.item), printable(entry.reason))
        elif shown[entry.kind] == 4:
            log.warning(
                "Left out %d more (%s); `splitsense check` lists them.", kinds[entry.kind] - 3, entry.kind
            )
    for note in notes:
        log.warning("%s", printable(note))
