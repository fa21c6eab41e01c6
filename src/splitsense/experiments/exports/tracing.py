"""From a party's network to the content of its ONNX file."""

import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import torch
from torch import Tensor, nn

from splitsense.errors import InputError, extra
from splitsense.experiments.exports.rebuilding import Party

OPSET = 18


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


def convert(party: Party, traced: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """The file's content, and its inputs and outputs."""
    runtime = extra("onnxruntime", "export", "Exporting")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        with _quiet():
            if party.build not in traced:
                traced[party.build] = _trace(party.module, party.inputs, party.outputs)
            content = _filled(traced[party.build], party.module.state_dict())
        # What ONNX Runtime cannot load should fail here, and not on the device.
        session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Tracing runs a user's own layers, and its stages raise many types.
        whose = "the coordinator" if party.device is None else f"'{party.device}'"
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"The model of {whose} cannot be written as ONNX: {cause}") from error
    ends = {"inputs": session.get_inputs(), "outputs": session.get_outputs()}
    return content, {side: {end.name: _described(end) for end in found} for side, found in ends.items()}


def _trace(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str]) -> Any:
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
    exported.rename_axes({exported.model.graph.inputs[0].shape[0]: "batch"})
    return exported.model


def _filled(traced: Any, weights: Mapping[str, Tensor]) -> bytes:
    ir, optimizer = (extra(f"onnxscript.{name}", "export", "Exporting") for name in ("ir", "optimizer"))
    graph = ir.from_proto(ir.to_proto(traced))
    for name in weights.keys() & graph.graph.initializers.keys():
        graph.graph.initializers[name].const_value = ir.tensor(weights[name].contiguous().numpy(), name=name)
    # The full optimiser's rewriting breaks some of these graphs, by giving two values one name.
    optimizer.fold_constants(graph)
    optimizer.remove_unused_nodes(graph)
    model = ir.to_proto(graph)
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
