"""Each party's network, put together from the settings."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from splitsense.errors import InputError
from splitsense.models import Shape, hetsl, lean, timed
from splitsense.models.components import Components, NoisyHead
from splitsense.models.deciders import Decider, Forecaster
from splitsense.models.fusion import Average, CatchingUp, Concatenation, WeightedAverage, WithOwn
from splitsense.models.motion import Motion
from splitsense.models.published import radar_cnn
from splitsense.models.splitting import cut, widen
from splitsense.models.summaries import Profile, Statistics, Summary
from splitsense.settings.parts import Factory, Parts
from splitsense.settings.schema import HETSL, DeviceSettings, Experiment, ModelSettings

Kind = Literal["values", "ordered", "window", "recording"]
"""What a device's samples are: values in no order, a picture or signal, or cut from recordings."""


def output_shape(what: str, module: nn.Module, *sample: Tensor | list[Tensor]) -> Shape:
    """Try a network on a batch of two, so that one that does not fit fails before training."""
    try:
        with torch.no_grad():
            return tuple(module.eval()(*sample).shape[1:])
    except RuntimeError as error:
        first = sample[0][0] if isinstance(sample[0], list) else sample[0]
        raise InputError(
            f"The {what} cannot take inputs of shape {tuple(first.shape[1:])}: {error}"
        ) from error


def _make(
    key: str, name: str, built_in: Mapping[str, Factory], parts: Parts, *arguments: object
) -> nn.Module:
    factory = parts.find(key, name, built_in)
    if isinstance(factory, nn.Module) or not isinstance(module := factory(*arguments), nn.Module):
        raise InputError(f"Setting {key}: '{name}' must be a class or function that makes a torch.nn.Module.")
    return module


def build_network(settings: ModelSettings, parts: Parts, shape: Shape, outputs: int) -> nn.Module:
    return _make("model.network", str(settings.network), {"radar-cnn": radar_cnn}, parts, shape, outputs)


def build_encoder(
    settings: DeviceSettings, parts: Parts, shape: Shape, kind: Kind, what: str = "encoder"
) -> nn.Module:
    model, variation = settings.model, settings.training.augment or 0
    published = model.network == HETSL
    if settings.own:
        return nn.Identity() if published else timed.Summarised(Profile(shape), nn.Identity())
    encoder: nn.Module
    if published and model.encoder is None:
        encoder = hetsl.CameraNetwork(shape, model)
    elif model.encoder is None and model.split is not None:
        # Devices are not told the number of classes: it sizes only layers that the coordinator keeps.
        encoder, _ = cut(build_network(model, parts, shape, outputs=2), model.split)
    else:
        width = model.width or 16
        built_in: dict[str, Factory] = {
            "conv": partial(
                lean.conv_encoder, width=width, variation=variation, tolerant=bool(model.tolerant)
            ),
            "dense": partial(lean.dense_encoder, width=width, variation=variation),
            "summary": partial(timed.summarised, settings=settings, whole=kind == "recording"),
        }
        built_in["components"] = partial(_components, settings=settings, kind=kind)
        # Events are many windows, in which a shape may lie anywhere. That is what convolutions are for.
        summary = kind == "recording" or (kind == "window" and (settings.forecast or len(shape) == 4))
        name = model.encoder or ("summary" if summary else "dense" if kind == "values" else "conv")
        encoder = _make("model.encoder", name, built_in, parts, shape)
    if not model.code_length or isinstance(encoder, timed.Summarised):
        return encoder
    features = output_shape(what, encoder, torch.zeros(2, *shape))
    return nn.Sequential(encoder, lean.bottleneck(features, model.code_length))


def _components(shape: Shape, settings: DeviceSettings, kind: Kind) -> timed.Summarised:
    inner: Summary | None = None
    if kind in ("window", "recording") and len(shape) == 4:
        inner = Motion(shape, pictures=False, grid=kind == "recording")
    elif kind in ("window", "recording"):
        inner = Profile(shape) if settings.forecast else Statistics(shape, timed.LEAST_DETAIL)
    return timed.Summarised(Components(shape, inner, settings.model.code_length or 42), nn.Tanh())


def build_decider(
    experiment: Experiment, parts: Parts, input_shape: Shape, code_shapes: Mapping[str, Shape], outputs: int
) -> Decider:
    """For a forecast with an interval, `outputs` is the number of horizons."""
    settings, own, coverage = experiment.model, experiment.windows.device, experiment.coverage
    width = outputs + 2 * bool(coverage)
    splits = [experiment.on(name, settings).split for name in code_shapes]
    split = splits[0]
    if settings.head is None and len(set(splits)) > 1:
        split, fusion = _catching_up(experiment, parts, input_shape, code_shapes)
    else:
        fusion = _fusion(experiment, parts, code_shapes)
    codes = [torch.zeros(2, *shape) for shape in code_shapes.values()]
    fused = output_shape("fusion", fusion, codes, torch.ones(2, len(codes)))
    head: nn.Module
    if settings.head is None and split is not None:
        front, head = cut(build_network(settings, parts, input_shape, width), split)
        if not list(head.parameters()):
            raise InputError(f"Setting model.split = {split}: the coordinator needs the output layer.")
        expected = output_shape("network", front, torch.zeros(2, *input_shape))
        if fused[0] != expected[0]:
            widen(head, fused[0] / expected[0])
    else:
        heads: dict[str, Factory] = {
            "dense": lean.dense_head,
            "noisy": NoisyHead,
            "smooth": partial(lean.SmoothHead, bent=experiment.training.loss != "squared" or width == 1),
            HETSL: hetsl.output_layers,
        }
        head = _make("model.head", settings.head or "dense", heads, parts, fused, width)
    if (found := output_shape("head", head, torch.zeros(2, *fused))) != (width,):
        raise InputError(f"Setting model.head: it must give {width} values a sample, but gives {found}.")
    if not coverage:
        return Decider(fusion, head, len(codes), outputs * (experiment.data.task == "events"))
    sizes = code_shapes[own][0], outputs
    return Forecaster(fusion, head, len(codes), list(code_shapes).index(own), sizes, coverage)


def _catching_up(
    experiment: Experiment, parts: Parts, input_shape: Shape, shapes: Mapping[str, Shape]
) -> tuple[int, nn.Module]:
    """The codes meet at the latest of the split points. Returns that, and the way there."""
    networks = {name: build_network(experiment.model, parts, input_shape, 2) for name in shapes}
    kept = {
        name: len(cut(network, experiment.on(name, experiment.model).split or 0)[0])
        for name, network in networks.items()
    }
    latest = max(kept.values())
    rest = {name: cut(cut(network, latest)[0], kept[name])[1] for name, network in networks.items()}
    level = {name: output_shape("network", rest[name], torch.zeros(2, *shapes[name])) for name in shapes}
    return latest, CatchingUp(list(rest.values()), _fusion(experiment, parts, level))


def _fusion(experiment: Experiment, parts: Parts, shapes: Mapping[str, Shape]) -> nn.Module:
    settings, own = experiment.model, experiment.windows.device
    built_in: dict[str, Factory] = {
        "average": Average,
        "weighted": partial(WeightedAverage, weights=settings.fusion_weights),
        "concat": Concatenation,
    }
    make: Factory = partial(_make, "model.fusion", settings.fusion, built_in, parts)
    if published := settings.network == HETSL:
        make = partial(hetsl.Aggregation, settings=settings, fusion=make)
    if not own:
        fusion: nn.Module = make(dict(shapes))
        return fusion
    if published:
        return WithOwn(shapes, own, hetsl.PowerNetwork(shapes[own]), make)
    network = timed.on_summary(shapes[own][0], experiment.on(own, settings).width or 16, noise=0)
    return WithOwn(shapes, own, network, make)
