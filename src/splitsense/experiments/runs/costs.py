"""What each party spends: bits, time, operations, memory and energy. A run counts it; a plan foresees it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from splitsense.data.dataset import Dataset
from splitsense.data.samples import Form
from splitsense.experiments.runs import energy
from splitsense.learning.coordinator import Coordinator
from splitsense.links.memory import MemoryLink
from splitsense.links.mixed import link_of
from splitsense.models.sizes import Size
from splitsense.protocol import messages as m
from splitsense.protocol.codecs import Codec
from splitsense.protocol.ledger import Ledger
from splitsense.protocol.link import Link
from splitsense.settings.hardware import AIR
from splitsense.settings.schema import Experiment

VALUE_BYTES = 4


@dataclass(frozen=True)
class Outlay:
    """All that the costs follow from."""

    experiment: Experiment
    steps: int
    ledger: Ledger
    ready: Mapping[str, m.Ready]
    head: Size
    uplinks: Mapping[str, Codec]
    link: Link
    forms: Mapping[str, Form]
    training_samples: int

    @classmethod
    def of(cls, coordinator: Coordinator, dataset: Dataset) -> Self:
        session, board = coordinator.session, coordinator.switchboard
        return cls(
            session.experiment,
            coordinator.journal.step,
            board.ledger,
            session.ready,
            coordinator.scheme.size,
            session.uplinks,
            board.link,
            {name: store.form for name, store in dataset.samples.stores.items()},
            dataset.sizes["train"],
        )

    def nominal(self, name: str) -> MemoryLink:
        """What gives a device's airtime if nothing fades or is lost."""
        link = link_of(self.link, name)
        return (
            link
            if isinstance(link, MemoryLink)
            else MemoryLink({}, self.experiment.on(name, self.experiment.link))
        )


def payload_of(codec: Codec, samples: int, values: int) -> bytes:
    """As long as any batch's of this shape, unless a user's codec compresses."""
    batch = np.tile(np.linspace(-1, 1, values, dtype=np.float32), (samples, 1))
    return codec.encode(batch, np.random.default_rng(0))


def costs(outlay: Outlay) -> dict[str, Any]:
    experiment, ledger, head = outlay.experiment, outlay.ledger, outlay.head
    devices = {name: _of_device(outlay, name) for name in outlay.ready}
    speed = experiment.on(experiment.coordinator, experiment.processor).operations_per_s
    operations = head.training_operations * ledger.head_samples
    uses = [device["channel_uses"] for device in devices.values() if device["channel_uses"] is not None]
    return {
        "airtime_seconds": ledger.airtime_s["training"],
        "channel_uses": max(uses, default=None),
        "timing": {
            "training": _training_time(devices, ledger, operations / speed),
            "prediction": _prediction_time(devices, head.operations / speed),
        },
        "devices": devices,
        "coordinator": {
            "device": experiment.coordinator,
            "parameters": head.parameters,
            "operations_per_sample": head.operations,
            "training_operations": operations,
            "downlink_bits": ledger.downlink.bits,
            "downlink_seconds": ledger.downlink.seconds,
            "energy": energy.of_coordinator(experiment, head, ledger, outlay.steps),
        },
    }


def _of_device(outlay: Outlay, name: str) -> dict[str, Any]:
    experiment, ready, account = outlay.experiment, outlay.ready[name], outlay.ledger.devices[name]
    link, speed = (
        experiment.on(name, experiment.link),
        experiment.on(name, experiment.processor).operations_per_s,
    )
    remote, values = name != experiment.coordinator, math.prod(ready.code_shape)
    analog = remote and link.kind == AIR
    code = m.encode(m.Codes(payload_of(outlay.uplinks[name], 1, values)))
    operations, form = ready.training_operations * account.samples, outlay.forms[name]
    return {
        "input": str(form),
        "link": link.kind if remote else None,
        "parameters": ready.parameters,
        "operations_per_sample": ready.operations,
        "training_operations": operations,
        "memory_bytes": _memory_bytes(experiment, ready),
        "uplink_bits_per_sample": None if analog else account.uplink.bits_per_sample,
        "downlink_bits_per_sample": account.downlink.bits_per_sample,
        "uplink_bits": None if analog else account.uplink.bits,
        "downlink_bits": account.downlink.bits,
        "channel_uses": round(account.uplink.seconds * link.uses_per_s) if analog else None,
        "uplink_seconds": account.uplink.seconds,
        "downlink_seconds": account.downlink.seconds,
        "waiting_seconds": remote * 2 * link.latency_s * account.requests,
        "compute_seconds": operations / speed,
        "prediction_link_seconds": outlay.nominal(name).code_seconds(code, values) + link.latency_s
        if remote
        else 0.0,
        "prediction_compute_seconds": ready.operations / speed,
        "energy": energy.of_device(
            experiment, name, ready, account, outlay.steps, form, outlay.training_samples
        ),
    }


def _memory_bytes(experiment: Experiment, ready: m.Ready) -> int:
    """In training: the weights, their gradients, the optimiser's moments, and a batch's activations."""
    training = experiment.training
    moments = 2 if training.optimizer != "sgd" else bool(training.momentum)
    batch = (training.batch_size or 1) if ready.parameters else 1
    return VALUE_BYTES * (ready.stored + (1 + moments) * ready.parameters + batch * ready.activations)


def _training_time(devices: Mapping[str, Mapping[str, Any]], ledger: Ledger, head_s: float) -> dict[str, Any]:
    """The coordinator sends, the devices work and answer side by side, and then the head learns."""
    answering = {name: d["uplink_seconds"] + d["waiting_seconds"] for name, d in devices.items()}
    last = max(devices, key=lambda name: answering[name] + devices[name]["compute_seconds"])
    # The airtime has each step's slowest uplink. Beyond that comes what the last device needs on top.
    beyond = (
        answering[last]
        + devices[last]["compute_seconds"]
        - max(d["uplink_seconds"] for d in devices.values())
    )
    parts = {
        (name, "link"): d["downlink_seconds"] + answering[name] * (name == last)
        for name, d in devices.items()
    }
    parts[last, "processor"] = devices[last]["compute_seconds"]
    return _bottleneck(ledger.airtime_s["training"] + beyond + head_s, parts, head_s)


def _prediction_time(devices: Mapping[str, Mapping[str, Any]], head_s: float) -> dict[str, Any]:
    paths = (
        {(name, "link"): d["prediction_link_seconds"], (name, "processor"): d["prediction_compute_seconds"]}
        for name, d in devices.items()
    )
    last = max(paths, key=lambda parts: sum(parts.values()))
    return _bottleneck(sum(last.values()) + head_s, last, head_s)


def _bottleneck(total_s: float, parts: Mapping[tuple[str, str], float], head_s: float) -> dict[str, Any]:
    """The device is null where it is the coordinator's own work that takes longest."""
    (device, part), seconds = max([*parts.items(), ((None, "processor"), head_s)], key=lambda item: item[1])
    return {
        "seconds": total_s,
        "device": device,
        "part": part,
        "share": seconds / total_s if total_s else 0.0,
    }


def run_costs(coordinator: Coordinator, dataset: Dataset) -> dict[str, Any]:
    """Of a finished run: `costs`, and what only a real run shows."""
    found, ledger = costs(Outlay.of(coordinator, dataset)), coordinator.switchboard.ledger
    trust, channel = (
        coordinator.scheme.trust(),
        coordinator.switchboard.link.channel(coordinator.journal.step),
    )
    for name, device in found["devices"].items():
        device["samples"] = int(coordinator.session.holds[name].sum())
        device["silent_steps"] = ledger.devices[name].silent_steps
        device |= {"trust": trust.get(name), "snr_db": channel.get(name, {}).get("snr_db")}
    return {
        "train_seconds": coordinator.journal.seconds,
        "setup_airtime_seconds": ledger.airtime_s["setup"],
        "evaluation_airtime_seconds": ledger.airtime_s["evaluation"],
    } | found
