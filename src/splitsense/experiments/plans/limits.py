"""The costs that a plan can be held to."""

from collections.abc import Mapping
from typing import Any

from splitsense.report import wording
from splitsense.settings.schema import Experiment

Costs = Mapping[str, Any]
"""As `costs` gives them."""
Figures = dict[str, float]
"""By the name of their limit under `plan`."""


def figures_of(costs: Costs) -> Figures:
    each = [device_figures(device) for device in costs["devices"].values()]
    return {
        "latency_s": costs["timing"]["prediction"]["seconds"],
        "training_s": costs["timing"]["training"]["seconds"],
        "airtime_s": costs["airtime_seconds"],
        "energy_j": sum(device["energy_j"] for device in each),
        "memory_bytes": max(device["memory_bytes"] for device in each),
    }


def device_figures(device: Costs) -> Figures:
    """What one device adds to each."""
    airtime_s = device["uplink_seconds"] + device["downlink_seconds"]
    return {
        "latency_s": device["prediction_link_seconds"] + device["prediction_compute_seconds"],
        "training_s": airtime_s + device["waiting_seconds"] + device["compute_seconds"],
        "airtime_s": airtime_s,
        "energy_j": device["energy"]["prediction"]["total_j"],
        "memory_bytes": device["memory_bytes"],
    }


def limits_of(experiment: Experiment, device: str | None = None) -> Figures:
    plan = experiment.on(device, experiment.plan)
    return {name: limit for name in wording.COSTS if (limit := getattr(plan, name))}


def broken(experiment: Experiment, costs: Costs) -> list[tuple[float, str]]:
    """Each limit that these costs exceed: by what factor, and what it would take."""
    found, figures = [], figures_of(costs)
    for name, limit in limits_of(experiment).items():
        if name != "memory_bytes" and figures[name] > limit:
            timing = costs["timing"].get({"latency_s": "prediction", "training_s": "training"}.get(name))
            most = max(costs["devices"], key=lambda device: device_figures(costs["devices"][device])[name])
            cause = wording.bottleneck(timing) if timing else most
            found.append((figures[name] / limit, _excess(f"plan.{name}", name, limit, figures[name], cause)))
    largest: dict[str, tuple[float, str]] = {}
    for device, own in costs["devices"].items():
        needed = own["memory_bytes"]
        if needed > (limit := limits_of(experiment, device).get("memory_bytes", needed)):
            key = f"{'plan' if limit == experiment.plan.memory_bytes else f'devices.{device}'}.memory_bytes"
            excess = needed / limit, _excess(key, "memory_bytes", limit, needed, device)
            largest[key] = max(excess, largest.get(key, excess))
    return [*found, *largest.values()]


def _excess(key: str, name: str, limit: float, needed: float, cause: str) -> str:
    words, shown = wording.COSTS[name]
    # Rounded up, so that the value which is offered does fit.
    enough = next(value for step in range(200) if (value := float(f"{needed * 1.001**step:.3g}")) >= needed)
    return (
        f"The {words} is {shown(needed)}, above the limit of {shown(limit)}, mostly through {cause}; "
        f"a limit of {enough:g} ({key}) would do."
    )
