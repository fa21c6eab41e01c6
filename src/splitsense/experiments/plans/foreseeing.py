"""The cost model: the messages of a training that has not taken place, and so all that it would cost."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splitsense.data.dataset import Dataset
from splitsense.errors import InputError
from splitsense.experiments.folder import RunFolder
from splitsense.experiments.job import Job
from splitsense.experiments.runs.costs import Outlay, costs, payload_of
from splitsense.experiments.runs.parties import torch_settings
from splitsense.experiments.runs.training import prepare
from splitsense.learning.checkpoints import Shelf
from splitsense.learning.session import chunks
from splitsense.learning.silence import rehearsals
from splitsense.models.sizes import Size
from splitsense.protocol import messages as m
from splitsense.protocol.codecs import make_codecs
from splitsense.protocol.ledger import Account, Ledger, Traffic
from splitsense.settings.schema import Experiment

MOST_STEPS = 20_000
"""A longer training is scaled up from so many of its steps."""
TIMED_S = 1.5

Counts = NDArray[np.int64]


def require_foreseeable(experiment: Experiment) -> None:
    if experiment.training.averages:
        raise InputError(f"{experiment.recipe} averages weights, so its devices cannot differ. Use compare.")


class CostModel:
    """Sets the parties up, so that sizes are those of the real networks and codecs."""

    def __init__(self, job: Job, dataset: Dataset) -> None:
        require_foreseeable(job.experiment)
        with TemporaryDirectory() as scratch, torch_settings(job.experiment):
            self._coordinator, _ = prepare(job, dataset, RunFolder(Path(scratch)))
        self._session, self._parts = self._coordinator.session, job.parts
        self.holds = self._session.holds
        self.own = Outlay.of(self._coordinator, dataset)

    def costs(
        self,
        experiment: Experiment | None = None,
        ready: Mapping[str, m.Ready] | None = None,
        head: Size | None = None,
    ) -> dict[str, Any]:
        """Of its own experiment, or of one with other codecs and with these encoders and this head."""
        experiment, ready = experiment or self.own.experiment, ready or self.own.ready
        uplinks = {name: make_codecs(experiment.device_settings(name), self._parts)[0] for name in ready}
        steps = experiment.training.steps or 0
        outlay = replace(self.own, experiment=experiment, steps=steps, ready=ready, uplinks=uplinks)
        return costs(replace(outlay, ledger=self._ledger(outlay), head=head or self.own.head))

    def step_seconds_here(self) -> float:
        """The wall time of a step on this machine, from some real ones."""
        scheme, session, times = self._coordinator.scheme, self._session, list[float]()
        rows = session.batches().take(0, session.experiment.training.batch_size or 1)
        with TemporaryDirectory() as scratch, torch_settings(session.experiment):
            scheme.start(Shelf(Path(scratch, "weights"), Path(scratch)))
            while len(times) < 5 or (
                sum(times[2:]) < TIMED_S and len(times) < (session.experiment.device_steps or 0)
            ):
                started = time.perf_counter()
                scheme.step(len(times), rows, session.switchboard.devices)
                times.append(time.perf_counter() - started)
        return statistics.fmean(times[2:])

    @cached_property
    def _steps(self) -> tuple[list[m.Request], NDArray[np.int64]]:
        """The split steps' requests, and their rows."""
        session, training = self._session, self._session.experiment.training
        count = 0 if training.scheme == "upload" else min(session.experiment.device_steps or 0, MOST_STEPS)
        size, stream = training.batch_size or 1, session.batches()
        rows = np.array([stream.take(step * size, size) for step in range(count)], np.int64).reshape(
            count, size
        )
        return [session.requests.of(step, batch, step * size) for step, batch in enumerate(rows)], rows

    def _ledger(self, outlay: Outlay) -> Ledger:
        experiment, roster, training = outlay.experiment, self._session.roster, outlay.experiment.training
        ledger = Ledger({name: Account() for name in outlay.ready})
        requests, rows = self._steps
        if requests:
            held = {name: self._held[name] for name in outlay.ready}
            repeats = (experiment.device_steps or 0) / len(requests)
            self._exchange(outlay, ledger, self._request_bytes, held, repeats)
            self._gradients(outlay, ledger, held, repeats)
        once = [np.arange(roster.training)] if training.scheme != "split" else []
        if (training.weigh_devices or experiment.coverage) and not experiment.private:
            once.append(np.arange(roster.training, len(roster.labels)))
        if pieces := [piece for part in once for piece in chunks(part, outlay.ready.values())]:
            asked = np.array([len(m.encode(self._session.requests.of(None, piece))) for piece in pieces])
            held = {
                name: np.array([self._session.holds[name][piece].sum() for piece in pieces])
                for name in outlay.ready
            }
            self._exchange(outlay, ledger, asked, held, 1)
        copies = 1
        if training.rehearse_silence and len(outlay.ready) > 1:
            copies = len(
                rehearsals(1, len(outlay.ready), training.silence_share, np.random.default_rng(0))[1]
            )
        ledger.head_samples = outlay.steps * rows.shape[1] * copies
        return ledger

    @cached_property
    def _request_bytes(self) -> Counts:
        return np.array([len(m.encode(request)) for request in self._steps[0]])

    @cached_property
    def _held(self) -> dict[str, Counts]:
        return {name: holds[self._steps[1]].sum(1) for name, holds in self._session.holds.items()}

    def _exchange(
        self, outlay: Outlay, ledger: Ledger, asked: Counts, held: Mapping[str, Counts], repeats: float
    ) -> None:
        """Requests of these lengths, each answered with the codes of so many samples."""
        down_s, up_s, reached = np.zeros(len(asked)), np.zeros(len(asked)), np.zeros(len(asked), bool)
        for name, counts in held.items():
            account = ledger.devices[name]
            account.samples += round(repeats * counts.sum())
            account.requests += round(repeats * np.count_nonzero(counts))
            if name == outlay.experiment.coordinator:
                continue
            link, values = outlay.nominal(name), math.prod(outlay.ready[name].code_shape)
            seconds = _each(asked * (counts > 0), lambda size, link=link: (link.seconds(bytes(size)),))[:, 0]
            _add(account.downlink, asked * (counts > 0), seconds, repeats)
            down_s, reached = np.maximum(down_s, seconds), reached | (counts > 0)

            def reply(
                count: int, name: str = name, link: Any = link, values: int = values
            ) -> tuple[float, ...]:
                message = m.encode(m.Codes(payload := payload_of(outlay.uplinks[name], count, values)))
                return len(payload), len(message), link.code_seconds(message, count * values)

            payloads, messages, seconds = _each(counts, reply).T
            _add(account.uplink, messages, seconds, repeats, payloads, counts)
            account.uplink.code_bits = account.uplink.codec_bits
            up_s = np.maximum(up_s, seconds)
        _add(ledger.downlink, asked * reached, down_s, repeats)
        ledger.airtime_s["training"] += repeats * float(down_s.sum() + up_s.sum())

    def _gradients(self, outlay: Outlay, ledger: Ledger, held: Mapping[str, Counts], repeats: float) -> None:
        experiment = outlay.experiment
        splits = {experiment.on(name, experiment.model).split for name in held}
        shared = (
            experiment.model.fusion == "average"
            and len(splits) == 1
            and not experiment.training.rehearse_silence
        )
        frames: dict[object, tuple[Any, Any]] = {}
        for name, counts in held.items():
            if name == experiment.coordinator or not (ready := outlay.ready[name]).parameters:
                continue
            told, link = experiment.device_settings(name), outlay.nominal(name)
            codec, values = make_codecs(told, self._parts)[1], math.prod(ready.code_shape)

            def gradient(count: int, codec: Any = codec, values: int = values) -> tuple[float, ...]:
                return len(payload := payload_of(codec, count, values)), len(m.encode(m.Gradient(0, payload)))

            payloads, messages = _each(counts, gradient).T
            messages = (messages.astype(np.int64) + self._step_bytes) * (counts > 0)
            seconds = _each(messages, lambda size, link=link: (link.seconds(bytes(size)),))[:, 0]
            _add(ledger.devices[name].downlink, messages, seconds, repeats, payloads, counts)
            # Devices whose gradients are the same share one broadcast.
            key = (told.codec.downlink, ready.code_shape, counts.tobytes()) if shared else name
            frames[key] = messages, np.maximum(seconds, frames.get(key, (0, 0))[1])
        for messages, seconds in frames.values():
            _add(ledger.downlink, messages, seconds, repeats)
            ledger.airtime_s["training"] += repeats * float(seconds.sum())

    @cached_property
    def _step_bytes(self) -> Counts:
        """What each step's number adds to a message, beyond that of the first."""
        lengths = np.array([len(m.encode(m.Gradient(step, b""))) for step in range(len(self._steps[0]))])
        return np.asarray(lengths - lengths[0])


def _each(keys: Counts, figures: Callable[..., tuple[float, ...]]) -> NDArray[np.float64]:
    """A row of figures for each key, worked out once for all that are equal. A key of 0 gets zeros."""
    distinct, places = np.unique(keys, return_inverse=True)
    table = np.array([figures(max(1, int(key))) for key in distinct], float) * (distinct > 0)[:, None]
    return np.asarray(table[places])


def _add(
    traffic: Traffic, sizes: Any, seconds: Any, repeats: float, payloads: Any = 0, samples: Any = 0
) -> None:
    traffic.bits += round(8 * repeats * np.sum(sizes))
    traffic.seconds += repeats * float(np.sum(seconds))
    traffic.codec_bits += round(8 * repeats * np.sum(payloads))
    traffic.samples += round(repeats * np.sum(samples))
