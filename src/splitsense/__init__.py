"""Train one model across sensors that never share their raw data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from splitsense.data.records import Record, Series
    from splitsense.errors import InputError
    from splitsense.experiments.auditing import audit
    from splitsense.experiments.checking import check
    from splitsense.experiments.comparing import compare
    from splitsense.experiments.converting import convert, spectrogram
    from splitsense.experiments.coordinating import coordinator, keys
    from splitsense.experiments.exporting import export
    from splitsense.experiments.joining import device
    from splitsense.experiments.live import LiveCoordinator, LiveDevice
    from splitsense.experiments.planning import estimate, plan
    from splitsense.experiments.reproducing import reproduce
    from splitsense.experiments.running import fit, run, simulate
    from splitsense.experiments.trained import Run, load, predict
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
    "experiments.auditing": ("audit",),
    "experiments.exporting": ("export",),
    "experiments.checking": ("check",),
    "experiments.comparing": ("compare",),
    "experiments.converting": ("convert", "spectrogram"),
    "experiments.coordinating": ("coordinator", "keys"),
    "experiments.joining": ("device",),
    "experiments.live": ("LiveCoordinator", "LiveDevice"),
    "experiments.planning": ("estimate", "plan"),
    "experiments.reproducing": ("reproduce",),
    "experiments.running": ("fit", "run", "simulate"),
    "experiments.trained": ("Run", "load", "predict"),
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
