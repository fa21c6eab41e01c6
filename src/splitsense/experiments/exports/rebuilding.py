"""The parties' networks, put together again from their stored weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from splitsense.data.samples import Form
from splitsense.errors import InputError
from splitsense.experiments.deployment.joining import DeviceFolder
from splitsense.experiments.exports.portable import PortableCodec, PortableCoordinator, PortableDevice
from splitsense.experiments.folder import RunFolder
from splitsense.experiments.runs.trained import Run
from splitsense.learning.checkpoints import State, read_state
from splitsense.learning.coordinator import stored_model
from splitsense.learning.device import kind_of, stored_form
from splitsense.models import Shape
from splitsense.models.assembly import build_decider, build_encoder
from splitsense.models.motion import Motion
from splitsense.protocol.codecs import make_codecs
from splitsense.settings.parts import Parts
from splitsense.settings.schema import DeviceSettings, Experiment, TrainingSettings
from splitsense.settings.windows import OTHER_HORIZONS
from splitsense.storage import file_name


class Party(NamedTuple):
    device: str | None
    """None for the coordinator."""
    module: nn.Module
    inputs: dict[str, Tensor]
    outputs: Sequence[str]
    facts: dict[str, Any]
    build: str = "coordinator"
    """The same for parties that differ only in their weights. Tracing takes seconds, so they share it."""

    @property
    def file(self) -> str:
        if self.device is None:
            return "coordinator.onnx"
        # No safe name has a dot, and some file systems ignore case.
        clashes = self.device.casefold() == "coordinator"
        return f"{file_name(self.device)}{'.device' * clashes}.onnx"


def parties_of(source: Run | DeviceFolder) -> list[Party]:
    # Networks draw their first weights as they are built, which is not to move the caller's random state.
    with torch.random.fork_rng(devices=()):
        return _parties(source) if isinstance(source, Run) else [_lone_device(source.path)]


def _lone_device(folder: Path) -> Party:
    facts, path = DeviceFolder(folder).facts(), folder / "device.json"
    try:
        name, settings = str(facts["name"]), DeviceSettings.model_validate(facts["settings"])
    except (KeyError, ValidationError) as error:
        raise InputError(f"{path} does not hold a device's name and settings.") from error
    if not (weights := DeviceFolder(folder).weights).exists():
        raise InputError(f"The device in {folder} has not finished training.")
    _require_split(settings.training)
    return _device(name, settings, read_state(weights), Parts())


def _parties(run: Run) -> list[Party]:
    """After a networked run, the devices' weights are elsewhere."""
    folder, experiment = RunFolder(run.folder), run.experiment
    _require_split(experiment.training)
    trained = read_state(folder.party()[0])
    paths = {name: folder.party(name)[0] for name in stored_model(trained)[1]}
    states = {name: read_state(path) for name, path in paths.items() if path.exists()}
    devices = [
        _device(name, experiment.device_settings(name), state, run.parts) for name, state in states.items()
    ]
    return [*devices, _coordinator(experiment, trained, run.parts)]


def _require_split(training: TrainingSettings) -> None:
    if training.averages:
        raise InputError(
            f"Setting training.scheme = '{training.scheme}': models that average their weights, as h-feel "
            "and hetslfedavg do, cannot be exported."
        )


def _device(name: str, settings: DeviceSettings, trained: State, parts: Parts) -> Party:
    form, (codec, _) = stored_form(trained), make_codecs(settings, parts)
    if not isinstance(codec, PortableCodec):
        raise InputError(
            f"Setting codec.uplink = '{settings.codec.uplink}': only the built-in codecs can be exported."
        )
    cut = None
    if timing := form.timing:
        cut = {"points": form.shape[0], "columns": timing.columns or None}
        cut |= {key: getattr(timing, key) for key in ("look_back_s", "step_s", "gap_s")}
    encoder = build_encoder(settings, parts, _channels_first(form), kind_of(form, trained.facts["ordered"]))
    module = PortableDevice(form, trained.under("scaling."), _with_weights(encoder, trained), codec)
    facts = {"codec": "float32" if settings.own else settings.codec.uplink, "timing": cut}
    switches = [vars(layer).get(key) for layer in module.modules() for key in vars(layer).get("switches", ())]
    build = repr((settings, form, trained.facts["ordered"], switches))
    return Party(name, module, module.examples(), ["code"], facts, build)


def _coordinator(experiment: Experiment, trained: State, parts: Parts) -> Party:
    objective, shapes = stored_model(trained)
    outputs = 1 + len(OTHER_HORIZONS) if experiment.coverage else len(objective.prior)
    decider = build_decider(experiment, parts, tuple(trained.facts["input_shape"]), shapes, outputs)
    _with_weights(decider, trained)
    module = PortableCoordinator(decider, objective)
    inputs = {f"code_{name}": torch.zeros(2, *shape) for name, shape in shapes.items()}
    facts = {
        "devices": list(shapes),
        "task": objective.task,
        "classes": objective.classes or None,
        "threshold": objective.threshold,
        "forecast": experiment.windows.forecast,
        "horizon_s": experiment.windows.horizon_s,
        "coverage": experiment.coverage,
    }
    return Party(None, module, inputs | {"present": torch.ones(2, len(shapes))}, module.outputs, facts)


def _channels_first(form: Form) -> Shape:
    return (form.shape[-1], *form.shape[:-1])


def _with_weights(network: nn.Module, trained: State) -> nn.Module:
    try:
        network.load_state_dict(trained.under("network."))
    except RuntimeError as error:
        raise InputError("The stored weights do not fit the model. Has its code changed?") from error
    # A graph cannot branch on a tensor, so those that only choose a branch become plain values.
    for layer in network.modules():
        for name, buffer in list(layer.named_buffers(recurse=False)):
            if (buffer.dtype == torch.bool and not buffer.ndim) or (
                isinstance(layer, Motion) and name == "zero"
            ):
                delattr(layer, name)
                setattr(layer, name, buffer.item())
                vars(layer).setdefault("switches", []).append(name)
    return network
