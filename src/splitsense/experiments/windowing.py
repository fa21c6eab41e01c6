"""Reading recordings as windows, with whatever the user left open decided from the data."""

import logging
from collections.abc import Mapping

import numpy as np

from splitsense.data import matching
from splitsense.data.clocks import require_one_clock
from splitsense.data.cutting import cut
from splitsense.data.dataset import Dataset, Lineage, Moments
from splitsense.data.events import read_events
from splitsense.data.records import Catalog
from splitsense.data.samples import Form
from splitsense.data.stamps import SECOND
from splitsense.data.timeline import divide_windows, moments_of, window_stores
from splitsense.errors import InputError, some, suggest
from splitsense.progress import Progress
from splitsense.settings.files import update
from splitsense.settings.recipes import Values
from splitsense.settings.schema import Experiment

log = logging.getLogger("splitsense")
FORECAST_STRIDES, EVENT_STRIDES = 50, 10
"""By default at most so many windows end within one look-back."""


def read_windows(
    catalog: Catalog,
    experiment: Experiment,
    forms: Mapping[str, Form],
    lineage: Lineage,
    progress: Progress,
    samples: matching.Samples | None,
) -> tuple[Values, Dataset]:
    """The settings that were decided, and the divided windows."""
    windows, labels = experiment.windows, experiment.data.labels
    if not windows.forecast and not labels:
        raise InputError("Events need --labels: a table with the columns id, start, end and label.")
    for name in experiment.clocks if not experiment.data.devices and not forms else ():
        if name not in catalog.sources:
            raise InputError(
                f"Setting clocks.{name}: there is no such device. {suggest(name, catalog.sources)}"
            )
    events = read_events(labels, catalog) if labels else []
    look_back_s = windows.look_back_s
    if look_back_s is None and events and experiment.private:
        raise InputError(
            f"{experiment.recipe} needs --look-back: sizing it by the events would tell the devices of them."
        )
    if look_back_s is None:
        usual_s = (
            windows.horizon_s
            if windows.forecast
            else float(np.median([e.end - e.start for e in events])) / SECOND
        )
        if not usual_s:
            raise InputError(
                f"{labels}: the events have no duration to size the windows by. Give --look-back."
            )
        look_back_s = float(f"{2 * usual_s:.2g}")
    decided: Values = {"windows.look_back_s": look_back_s}
    samples = samples or matching.open_samples(catalog, update(experiment, decided), forms, progress)
    stores = window_stores(samples.stores)
    require_one_clock(stores, experiment.clocks)
    starts = {name: int(store.stream(name)[0][0]) for store in stores.values() for name in store.checksums}
    events = sorted(event.after(starts.get(event.recording, 0)) for event in events)
    if not (stride_s := windows.stride_s):
        pace = [stores[windows.device]] if windows.forecast else stores.values()
        interval_s = min(store.timing.interval_s for store in pace)
        readings = max(
            1, round(look_back_s / (FORECAST_STRIDES if windows.forecast else EVENT_STRIDES) / interval_s)
        )
        decided["windows.stride_s"] = stride_s = max(1e-6, float(f"{readings * interval_s:.3g}"))
    if windows.tolerance_s is None and events:
        decided["windows.tolerance_s"] = max(look_back_s, stride_s)
    return decided, divide_windows(samples, update(experiment, decided), lineage, events)


def every_window(samples: matching.Samples, experiment: Experiment) -> tuple[list[str], Moments]:
    """Of new recordings, including those whose future is not known yet."""
    stores = window_stores(samples.stores)
    require_one_clock(stores, experiment.clocks)
    ends = cut(stores, samples.ids, experiment.windows)
    if short := [name for name in samples.ids if name not in ends]:
        log.warning("No window fits, between gaps, in %d recordings: %s.", len(short), some(short))
    return moments_of([ends], experiment)
