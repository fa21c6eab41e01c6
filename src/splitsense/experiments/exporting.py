"""Each party's trained model as an ONNX file, which runs without PyTorch."""

import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from splitsense.data.samples import Form
from splitsense.errors import InputError, extra
from splitsense.experiments.folder import RunFolder, file_name
from splitsense.experiments.joining import DeviceFolder
from splitsense.experiments.portable import PortableCodec, PortableCoordinator, PortableDevice
from splitsense.experiments.trained import Run, load
from splitsense.learning.checkpoints import State, read_state
from splitsense.learning.coordinator import stored_model
from splitsense.learning.device import kind_of, stored_form
from splitsense.models import Shape
from splitsense.models.assembly import build_decider, build_encoder
from splitsense.models.motion import Motion
from splitsense.progress import Progress, silent
from splitsense.protocol.codecs import make_codecs
from splitsense.settings.options import PathName
from splitsense.settings.parts import Parts
from splitsense.settings.schema import DeviceSettings, Experiment, TrainingSettings
from splitsense.settings.windows import OTHER_HORIZONS
from splitsense.storage import write_bytes, write_json

FORMAT = 1
OPSET = 18


class _Party(NamedTuple):
    device: str | None
    """None for the coordinator."""
    module: nn.Module
    inputs: dict[str, Tensor]
    outputs: Sequence[str]
    facts: dict[str, Any]

    @property
    def file(self) -> str:
        if self.device is None:
            return "coordinator.onnx"
        # No safe name has a dot, and some file systems ignore case.
        clashes = self.device.casefold() == "coordinator"
        return f"{file_name(self.device)}{'.device' * clashes}.onnx"


def export(run: PathName, out: PathName | None = None, *, progress: Progress = silent) -> Path:
    """Write the models in a run's or a networked device's folder as ONNX, by default to `onnx` inside it."""
    for module in ("onnx", "onnxscript", "onnxruntime"):
        extra(module, "export", "Exporting")
    folder = Path(run).expanduser()
    target = folder / "onnx" if out is None else Path(out).expanduser()
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} exists and is not a folder. Choose another --out.")
    # Networks draw their first weights as they are built, which is not to move the caller's random state.
    with torch.random.fork_rng(devices=()):
        if (folder / "device.json").exists():
            parties = [_lone_device(folder)]
        else:
            parties = _parties(run if isinstance(run, Run) else load(folder))

    files: dict[str, bytes] = {}
    index: dict[str, Any] = {"format": FORMAT, "splitsense": version("splitsense")}
    index |= {"coordinator": None, "devices": {}}
    for done, party in enumerate(parties):
        progress("Exporting", done, len(parties))
        files[party.file], ends = _convert(party)
        entry = {"file": party.file} | ends | party.facts
        if party.device is None:
            index["coordinator"] = entry
        else:
            index["devices"][party.device] = entry
    progress("Exporting", len(parties), len(parties))
    for name, content in files.items():
        write_bytes(target / name, content)
    write_json(target / "export.json", index)
    return target


def _lone_device(folder: Path) -> _Party:
    facts, path = DeviceFolder(folder).facts(), folder / "device.json"
    try:
        name, settings = str(facts["name"]), DeviceSettings.model_validate(facts["settings"])
    except (KeyError, ValidationError) as error:
        raise InputError(f"{path} does not hold a device's name and settings.") from error
    if not (weights := DeviceFolder(folder).weights).exists():
        raise InputError(f"The device in {folder} has not finished training.")
    _require_split(settings.training)
    return _device(name, settings, read_state(weights), Parts())


def _parties(run: Run) -> list[_Party]:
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
    if training.scheme in ("average", "turns"):
        raise InputError(
            f"Setting training.scheme = '{training.scheme}': models that average their weights, as h-feel "
            "and hetslfedavg do, cannot be exported."
        )


def _device(name: str, settings: DeviceSettings, trained: State, parts: Parts) -> _Party:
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
    return _Party(name, module, module.examples(), ["code"], facts)


def _coordinator(experiment: Experiment, trained: State, parts: Parts) -> _Party:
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
    return _Party(None, module, inputs | {"present": torch.ones(2, len(shapes))}, module.outputs, facts)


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
    return network


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns, logs and prints about its own workings, none of which a user can act on."""
    disabled, sink = logging.root.manager.disable, io.StringIO()
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sink), redirect_stderr(sink):
            yield
    finally:
        logging.disable(disabled)


def _convert(party: _Party) -> tuple[bytes, dict[str, Any]]:
    """The file's content, and its inputs and outputs."""
    runtime = extra("onnxruntime", "export", "Exporting")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        with _quiet():
            content = _graph(party.module, party.inputs, party.outputs)
        # What ONNX Runtime cannot load should fail here, and not on the device.
        session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Tracing runs a user's own layers, and its stages raise many types.
        whose = "the coordinator" if party.device is None else f"'{party.device}'"
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"The model of {whose} cannot be written as ONNX: {cause}") from error
    ends = {"inputs": session.get_inputs(), "outputs": session.get_outputs()}
    return content, {side: {end.name: _described(end) for end in found} for side, found in ends.items()}


def _graph(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str]) -> bytes:
    examples, batch = tuple(inputs.values()), torch.export.Dim("batch")
    shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for example in examples:
        shapes[example] = {0: batch}
    # Left to itself, the ONNX exporter would quietly fix the batch size where a layer depends on it.
    program = torch.export.export(module.eval().requires_grad_(False), examples, dynamic_shapes=shapes)
    exported: Any = torch.onnx.export(
        program,
        input_names=list(inputs),
        output_names=outputs,
        opset_version=OPSET,
        optimize=False,
        verbose=False,
    )
    # The full optimiser's rewriting breaks some of these graphs, by giving two values one name.
    optimizer = extra("onnxscript.optimizer", "export", "Exporting")
    optimizer.fold_constants(exported.model)
    optimizer.remove_unused_nodes(exported.model)
    exported.rename_axes({exported.model.graph.inputs[0].shape[0]: "batch"})
    model = exported.model_proto
    # These notes hold stack traces, and so the paths of this machine.
    del model.graph.metadata_props[:]
    for node in model.graph.node:
        del node.metadata_props[:]
    return bytes(model.SerializeToString())


def _described(end: Any) -> dict[str, Any]:
    name = end.type.removeprefix("tensor(").removesuffix(")")
    return {
        "type": {"float": "float32", "double": "float64"}.get(name, name),
        "shape": [None, *end.shape[1:]],
    }
