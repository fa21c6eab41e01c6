"""A trained model's inputs and codes, side by side."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from splitsense.data.dataset import Dataset
from splitsense.experiments.audits.replaying import MOST_VALUES, thinned
from splitsense.experiments.folder import RunFolder
from splitsense.experiments.job import Job
from splitsense.experiments.runs.parties import assemble
from splitsense.learning import inputs
from splitsense.learning.checkpoints import read_state
from splitsense.learning.coordinator import stored_model
from splitsense.learning.session import Roster
from splitsense.links.memory import MemoryLink
from splitsense.models import Shape
from splitsense.protocol.codecs import Matrix
from splitsense.protocol.messages import Rows

MOST_AT_ONCE = 64
RAW_ERROR = 0.05
"""Codes that differ from the input by less than this share of its power are the input."""


class Pairs(NamedTuple):
    """Samples x values each."""

    inputs: Matrix
    """Standardised as the encoder gets them, and NaN where nothing was read."""
    codes: Matrix
    """As the coordinator decodes them."""
    raw: Matrix | None
    """The codes laid out as the inputs, if they are nothing else."""
    shape: Shape
    """Of one of the inputs, channels first."""


class Probe:
    def __init__(self, job: Job, dataset: Dataset, run: RunFolder, scratch: RunFolder) -> None:
        objective, _ = stored_model(read_state(run.party()[0]))
        self._stores, roster = dataset.samples.stores, Roster(dataset.ids, 0, np.empty(0))
        coordinator, self._devices = assemble(
            replace(job, stand_in=MemoryLink), self._stores, roster, objective, scratch, run
        )
        self._session, self._ids = coordinator.session, dataset.ids

    def held(self, name: str, rows: Rows) -> Rows:
        return rows.compress(self._session.holds[name][rows])

    def pairs(self, name: str, rows: Rows) -> Pairs:
        session, store = self._session, self._stores[name]
        column, size = list(session.code_shapes).index(name), min(MOST_AT_ONCE, len(session.chunks(rows)[0]))
        views, codes, raw, error, power = [], [], [], 0.0, 0.0
        for chunk in np.split(rows, range(size, len(rows), size)):
            samples = store.take(store.positions([self._ids[row] for row in chunk]))
            view = inputs.scale(samples, self._devices[name].scaling).cpu()
            code = session.hear(None, chunk, [name], "evaluation", chunk[0]).codes[column].cpu()
            views.append(_reduced(view))
            codes.append(thinned(code.flatten(1).numpy()))
            if code.numel() == view.numel():
                raw.append(_reduced(code := code.reshape(view.shape)))
                error += float((code - view).square().nansum())
                power += float(view.square().nansum())
        return Pairs(
            np.concatenate(views).reshape(len(rows), -1),
            np.concatenate(codes),
            np.concatenate(raw).reshape(len(rows), -1) if error < RAW_ERROR * power else None,
            views[0].shape[1:],
        )


def _reduced(views: Tensor) -> Matrix:
    """Few enough values, by dropping a clip's frames before any pixels. The last frame stays."""
    values: Matrix = views.numpy()
    if values.ndim == 5:
        # The last channel is each frame's age, which is no secret.
        values = values[:, :-1]
        while values[0].size > MOST_VALUES and values.shape[2] > 1:
            values = values[:, :, (values.shape[2] - 1) % 2 :: 2]
    while values[0].size > MOST_VALUES:
        places = values.shape[2:]
        halved = [slice(None), *[slice(None, None, 2)] * len(places)]
        values = values[:, *halved] if max(places, default=1) > 1 else values[:, ::2]
    return values.copy()
