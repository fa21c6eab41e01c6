"""Train one model across sensors that never share their raw data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from splitsense.data.records import Record, Series
    from splitsense.errors import InputError
    from splitsense.experiments.audits.auditing import audit
    from splitsense.experiments.checking import check
    from splitsense.experiments.deployment.coordinating import coordinator
    from splitsense.experiments.deployment.joining import device
    from splitsense.experiments.deployment.keying import keys
    from splitsense.experiments.deployment.live import LiveCoordinator, LiveDevice
    from splitsense.experiments.exports.exporting import export
    from splitsense.experiments.plans.estimating import estimate
    from splitsense.experiments.plans.planning import plan
    from splitsense.experiments.runs.running import fit, run
    from splitsense.experiments.runs.trained import Run, load, predict
    from splitsense.experiments.scenes.converting import convert, spectrogram
    from splitsense.experiments.scenes.simulating import simulate
    from splitsense.experiments.studies.comparing import compare
    from splitsense.experiments.studies.reproducing import reproduce
    from splitsense.learning.control import StepPlan, StepState
    from splitsense.links.memory import MemoryLink

__all__ = [
    "InputError",
    "LiveCoordinator",
    "LiveDevice",
    "MemoryLink",
    "Record",
    "Run",
    "Series",
    "StepPlan",
    "StepState",
    "audit",
    "check",
    "compare",
    "convert",
    "coordinator",
    "device",
    "estimate",
    "export",
    "fit",
    "keys",
    "load",
    "plan",
    "predict",
    "reproduce",
    "run",
    "simulate",
    "spectrogram",
]

# Each name is imported when first used, so that the command line starts at once.
_HOMES = {
    "data.records": ("Record", "Series"),
    "errors": ("InputError",),
    "experiments.audits.auditing": ("audit",),
    "experiments.exports.exporting": ("export",),
    "experiments.checking": ("check",),
    "experiments.studies.comparing": ("compare",),
    "experiments.scenes.converting": ("convert", "spectrogram"),
    "experiments.deployment.coordinating": ("coordinator",),
    "experiments.deployment.keying": ("keys",),
    "experiments.deployment.joining": ("device",),
    "experiments.deployment.live": ("LiveCoordinator", "LiveDevice"),
    "experiments.plans.planning": ("plan",),
    "experiments.plans.estimating": ("estimate",),
    "experiments.studies.reproducing": ("reproduce",),
    "experiments.runs.running": ("fit", "run"),
    "experiments.scenes.simulating": ("simulate",),
    "experiments.runs.trained": ("Run", "load", "predict"),
    "learning.control": ("StepPlan", "StepState"),
    "links.memory": ("MemoryLink",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"splitsense.{module}"), name)
    raise AttributeError(f"module 'splitsense' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
