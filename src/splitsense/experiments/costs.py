"""What each party of a finished run spent: bits, time, operations and energy."""

from typing import Any

from splitsense.data.dataset import Dataset
from splitsense.experiments import energy
from splitsense.learning.coordinator import Coordinator


def costs(coordinator: Coordinator, dataset: Dataset) -> dict[str, Any]:
    session, ledger, size = coordinator.session, coordinator.switchboard.ledger, coordinator.scheme.size
    trust, channel = coordinator.scheme.trust(), session.switchboard.link.channel(coordinator.journal.step)
    devices, steps = {}, coordinator.journal.step
    for name, account in ledger.devices.items():
        ready, form = session.ready[name], dataset.samples.stores[name].form
        devices[name] = {
            "input": str(form),
            "samples": int(session.holds[name].sum()),
            "parameters": ready.parameters,
            "operations_per_sample": ready.operations,
            "training_operations": ready.training_operations * account.samples,
            "uplink_bits_per_sample": account.uplink.bits_per_sample,
            "downlink_bits_per_sample": account.downlink.bits_per_sample,
            "uplink_bits": account.uplink.bits,
            "downlink_bits": account.downlink.bits,
            "uplink_seconds": account.uplink.seconds,
            "downlink_seconds": account.downlink.seconds,
            "silent_steps": account.silent_steps,
            "trust": trust.get(name),
            "snr_db": channel.get(name, {}).get("snr_db"),
            "energy": energy.of_device(
                session.experiment, name, ready, account, steps, form, dataset.sizes["train"]
            ),
        }
    return {
        "train_seconds": coordinator.journal.seconds,
        "airtime_seconds": ledger.airtime_s["training"],
        "setup_airtime_seconds": ledger.airtime_s["setup"],
        "evaluation_airtime_seconds": ledger.airtime_s["evaluation"],
        "devices": devices,
        "coordinator": {
            "device": session.experiment.coordinator,
            "parameters": size.parameters,
            "operations_per_sample": size.operations,
            "training_operations": size.training_operations * ledger.head_samples,
            "downlink_bits": ledger.downlink.bits,
            "downlink_seconds": ledger.downlink.seconds,
            "energy": energy.of_coordinator(session.experiment, size, ledger, steps),
        },
    }
