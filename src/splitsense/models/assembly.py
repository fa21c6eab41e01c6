"""Each party's network, put together from the settings."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from splitsense.errors import InputError
from splitsense.models import Shape, lean
from splitsense.models.fusion import Average, Concatenation, WeightedAverage
from splitsense.models.published import radar_cnn
from splitsense.models.splitting import cut, widen
from splitsense.settings.parts import Factory, Parts
from splitsense.settings.schema import ModelSettings


class Decider(nn.Module):
    """The coordinator's network: fusion, then the head."""

    trust: Tensor
    """How much each device counts when predicting, from 0 to 1."""
    sharpness: Tensor
    """The factor on the head's outputs that makes its probabilities fit the validation samples."""

    def __init__(self, fusion: nn.Module, head: nn.Module, devices: int) -> None:
        super().__init__()
        self.fusion = fusion
        self.head = head
        self.register_buffer("trust", torch.ones(devices))
        self.register_buffer("sharpness", torch.ones(()))

    def forward(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.fusion(codes, present))
        return outputs

    def predict(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        # The most trusted of those present counts in full, so a distrusted device still serves alone.
        weights = present * self.trust.clamp_min(1e-6)
        return self.forward(codes, weights / weights.amax(1, keepdim=True).clamp_min(1e-6)) * self.sharpness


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
    settings: ModelSettings, parts: Parts, shape: Shape, ordered: bool, variation: float
) -> nn.Module:
    encoder: nn.Module
    if settings.encoder is None and settings.split is not None:
        # Devices are not told the number of classes: it sizes only layers that the coordinator keeps.
        encoder, _ = cut(build_network(settings, parts, shape, outputs=2), settings.split)
    else:
        built_in: dict[str, Factory] = {
            "conv": partial(
                lean.conv_encoder,
                width=settings.width or 16,
                variation=variation,
                tolerant=bool(settings.tolerant),
            ),
            "dense": partial(lean.dense_encoder, width=settings.width or 16, variation=variation),
        }
        name = settings.encoder or ("conv" if ordered else "dense")
        encoder = _make("model.encoder", name, built_in, parts, shape)
    if settings.code_length:
        features = output_shape("encoder", encoder, torch.zeros(2, *shape))
        return nn.Sequential(encoder, lean.bottleneck(features, settings.code_length))
    return encoder


def build_decider(
    settings: ModelSettings, parts: Parts, input_shape: Shape, code_shapes: Mapping[str, Shape], outputs: int
) -> Decider:
    built_in: dict[str, Factory] = {
        "average": Average,
        "weighted": partial(WeightedAverage, weights=settings.fusion_weights),
        "concat": Concatenation,
    }
    fusion = _make("model.fusion", settings.fusion, built_in, parts, dict(code_shapes))
    codes = [torch.zeros(2, *shape) for shape in code_shapes.values()]
    fused = output_shape("fusion", fusion, codes, torch.ones(2, len(codes)))
    head: nn.Module
    if settings.head is None and settings.split is not None:
        front, head = cut(build_network(settings, parts, input_shape, outputs), settings.split)
        if not list(head.parameters()):
            raise InputError(
                f"Setting model.split = {settings.split}: the coordinator needs the output layer."
            )
        expected = output_shape("network", front, torch.zeros(2, *input_shape))
        if fused[0] != expected[0]:
            widen(head, fused[0] / expected[0])
    else:
        head = _make(
            "model.head", settings.head or "dense", {"dense": lean.dense_head}, parts, fused, outputs
        )
    if (found := output_shape("head", head, torch.zeros(2, *fused))) != (outputs,):
        raise InputError(f"Setting model.head: it must give {outputs} values a sample, but gives {found}.")
    return Decider(fusion, head, len(codes))
