"""Every setting of an experiment. `None` means: decided from the data when the run starts."""

from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, model_validator

from splitsense.settings.hardware import (
    AIR,
    MODELLED,
    PRESETS,
    CodeLength,
    EnergySettings,
    LinkSettings,
    Own,
    ProcessorSettings,
    Width,
)
from splitsense.settings.planning import PlanSettings
from splitsense.settings.scene import Room
from splitsense.settings.section import Count, Listed, Positive, Section, Seed, Share, Side
from splitsense.settings.windows import Clock, WindowSettings

MAX_DEVICES = 256
MAX_CLASSES = 10_000
MAX_BATCH = 65_536

Task = Literal["classification", "regression", "forecast", "events"]
Shared = TypeVar("Shared", bound=Section)
PRIVATE_SCHEMES = {"label-free": "upload", "label-dp": "flipped"}
FLIPPED_SHARE = 0.6
HETSL = "hetsl"
"""The camera paper's network, which comes already split."""


class DataSettings(Section):
    folder: Path | None = None
    pattern: str | None = None
    reader: str | None = None
    labels: Path | None = None
    task: Task | None = None
    devices: Annotated[list[str], Listed] | None = None
    complete_only: bool = False
    max_pixels: Annotated[int, Field(ge=16)] = 4096
    picture_size: Annotated[tuple[Side, Side], Listed] | None = None
    cache_mb: Annotated[int, Field(ge=0)] = 2048


class SplitSettings(Section):
    test_ids: Path | None = None
    test_groups: Annotated[list[str], Listed] | None = None
    test: Annotated[float, Field(ge=0, lt=1)] = 0.2
    validation: Annotated[float, Field(ge=0, lt=1)] | None = None
    seed: int | None = None

    @model_validator(mode="after")
    def _one_test_list(self) -> Self:
        if self.test_ids and self.test_groups:
            raise ValueError("give test_ids or test_groups, not both")
        return self


class ModelSettings(Section):
    network: str | None = None
    split: int | str | None = None
    encoder: str | None = None
    code_length: CodeLength | None = None
    width: Width | None = None
    tolerant: bool | None = None
    detail: Share | None = None
    interpolation: Literal["mmixint", "mixint", "disc"] = "mmixint"
    frames: Annotated[int, Field(ge=1, le=256)] | None = None
    frame_s: Annotated[float, Field(ge=0)] | None = None
    fusion: str = "concat"
    fusion_weights: dict[str, Positive] | None = None
    head: str | None = None


class CodecSettings(Section):
    uplink: str = "float32"
    downlink: str = "float32"


class TrainingSettings(Section):
    scheme: Literal["split", "upload", "average", "turns", "flipped"] = "split"
    steps: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    batch_size: Annotated[int, Field(ge=1, le=MAX_BATCH)] | None = 32
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    learning_rate: Positive | None = 0.01
    momentum: Annotated[float, Field(ge=0, lt=1)] | None = 0.0
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    schedule: Literal["constant", "one-cycle"] = "constant"
    augment: Annotated[float, Field(ge=0, le=3)] | None = 0.0
    settle: Share | None = 0.0
    loss: Literal["entropy", "squared"] | None = "entropy"
    label_smoothing: Share = 0.0
    balance: Share = 0.0
    rehearse_silence: bool = False
    silence_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    weigh_devices: bool = False
    coverage: Annotated[float, Field(gt=0, lt=1)] = 0.9
    evaluate_every: Count | None = None
    test_curve: bool = False
    callback: str | None = None

    @property
    def averages(self) -> bool:
        """Whether the devices average their weights."""
        return self.scheme in ("average", "turns")


class PrivacySettings(Section):
    epsilon: Annotated[float, Field(gt=0, le=20)] = 2.0
    secret: Path | None = None
    """What the flipped labels are drawn from; by default a file in the run folder."""


class Experiment(Room):
    recipe: str = "lean"
    seed: Seed = 0
    coordinator: str | None = None
    start_from: Path | None = None
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    accelerator: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    model: ModelSettings = ModelSettings()
    codec: CodecSettings = CodecSettings()
    training: TrainingSettings = TrainingSettings()
    link: LinkSettings = LinkSettings()
    processor: ProcessorSettings = ProcessorSettings()
    energy: EnergySettings = EnergySettings()
    devices: dict[str, Own] = Field(default={}, max_length=MAX_DEVICES)
    plan: PlanSettings = PlanSettings()
    privacy: PrivacySettings = PrivacySettings()
    windows: WindowSettings = WindowSettings()
    clocks: dict[str, Clock] = Field(default={})

    @property
    def windowed(self) -> bool:
        return bool(self.windows.forecast) or self.data.task == "events"

    @property
    def coverage(self) -> float | None:
        """Of the prediction interval, where there is one."""
        return self.training.coverage if self.windows.forecast and not self.model.network else None

    @property
    def private(self) -> bool:
        """Whether the devices must learn nothing of the labels, or no more than epsilon allows."""
        return self.training.scheme == "flipped" or (
            self.training.scheme == "upload" and not self.model.network
        )

    @property
    def device_steps(self) -> int | None:
        """Under flipped labels the devices stop early, and the head goes on alone with the true ones."""
        steps = self.training.steps
        return max(1, round(FLIPPED_SHARE * steps)) if steps and self.training.scheme == "flipped" else steps

    def on(self, name: str | None, section: Shared) -> Shared:
        """One of the experiment's sections, as it is for this device."""
        if not (own := self.devices.get(name or "")):
            return section
        given = own.model_dump(exclude_none=True)
        if isinstance(section, LinkSettings):
            plain = own.rate_bps and section.kind in MODELLED
            kind = own.link or ("memory" if plain else section.kind)
            if kind != section.kind:
                unset = {key: getattr(LinkSettings(), key) for key in PRESETS.get(section.kind, {})}
                given = unset | PRESETS.get(kind, {}) | {"kind": kind} | given
        return section.model_copy(
            update={key: given[key] for key in given if key in type(section).model_fields}
        )

    @property
    def link_kinds(self) -> set[str]:
        return {self.on(name, self.link).kind for name in ("", *self.devices)}

    def device_settings(self, name: str) -> "DeviceSettings":
        training = self.training.model_copy(update={"steps": self.device_steps, "callback": None})
        return DeviceSettings(
            seed=self.seed,
            model=self.on(name, self.model),
            codec=self.on(name, self.codec),
            training=training,
            forecast=bool(self.windows.forecast),
            own=bool(name) and name == self.windows.device,
        )

    @model_validator(mode="after")
    def _forecast_fits(self) -> Self:
        if not (own := self.windows.device):
            if self.data.task == "forecast":
                raise ValueError("a forecast needs --forecast DEVICE")
            return self
        if self.coordinator not in (None, own):
            raise ValueError(f"'{own}' is forecast, so it coordinates, and not '{self.coordinator}'")
        if self.data.labels or self.data.task not in (None, "forecast"):
            raise ValueError("a forecast takes its values from the device, with no --labels or --task")
        if self.model.network not in (None, HETSL) or self.training.scheme in ("average", "flipped"):
            raise ValueError(
                f"{self.recipe} with training.scheme = '{self.training.scheme}' cannot forecast; "
                "lean, label-free, hetslagg and hetslfedavg can, with their own scheme"
            )
        return self

    @model_validator(mode="after")
    def _each_device_fits(self) -> Self:
        _require_whole(self.model, self.training.scheme, "model")
        for name, own in self.devices.items():
            model, link = self.on(name, self.model), self.on(name, self.link)
            if self.training.averages and (model != self.model or self.on(name, self.codec) != self.codec):
                raise ValueError(f"devices.{name}: weight averaging needs the same network and codec on all")
            _require_whole(model, self.training.scheme, f"devices.{name}")
            if own.width and model.network not in (None, HETSL):
                raise ValueError(f"devices.{name}.width sizes the built-in encoders, not {model.network}")
            if name == self.windows.device and (own.encoder or own.code_length or own.uplink or own.downlink):
                raise ValueError(
                    f"devices.{name} is forecast, so it sends no code and has no encoder to choose"
                )
            if self.model.encoder == "components" and (own.encoder or own.width or own.code_length == 0):
                raise ValueError(
                    f"devices.{name}: components have a code length of 1 or more, and nothing else"
                )
            if own.rate_bps and link.kind in MODELLED:
                raise ValueError(f"devices.{name}.rate_bps: the {link.kind} link has a rate of its own")
        return self

    @model_validator(mode="after")
    def _air_averages(self) -> Self:
        aloft = [name for name in ("", *self.devices) if self.on(name, self.link).kind == AIR]
        if aloft and (
            (self.model.fusion, self.training.scheme) != ("average", "split")
            or self.training.weigh_devices
            or any(self.on(name, self.codec).uplink != "float32" for name in aloft)
            or any(own.split is not None for own in self.devices.values())
        ):
            raise ValueError(
                "the air link adds up analog values, so it needs split steps, one split point, "
                "model.fusion = 'average', codec.uplink = 'float32' and training.weigh_devices = false"
            )
        return self

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        model = self.model
        if (scheme := PRIVATE_SCHEMES.get(self.recipe, self.training.scheme)) != self.training.scheme:
            raise ValueError(f"{self.recipe} protects the labels only with training.scheme = '{scheme}'")
        if self.training.scheme == "flipped" and self.training.balance:
            raise ValueError("training.balance would ask for rare classes more often, and so give them away")
        if model.fusion_weights and model.fusion != "weighted":
            raise ValueError("model.fusion_weights needs model.fusion = 'weighted'")
        if self.link.position:
            self.scene.require_inside("link.position", self.link.position)
        return self


def _require_whole(model: ModelSettings, scheme: str, table: str) -> None:
    if model.split is not None and model.network is None:
        raise ValueError(f"{table}.split needs a model.network to cut")
    if scheme == "average":
        if model.network is None or model.encoder or model.head or model.split is not None:
            raise ValueError("weight averaging takes a whole model.network, with no split, encoder or head")
    elif model.network == HETSL and model.split is not None:
        raise ValueError(f"the camera paper's network takes no {table}.split")
    elif model.network not in (None, HETSL) and model.split is None:
        raise ValueError("model.network needs model.split: the last layer that a device keeps")
    if model.network and model.code_length and not model.head:
        raise ValueError(f"{table}.code_length changes what model.network's later layers get; set model.head")


class DeviceSettings(Section):
    """What a device is told about an experiment: nothing of the labels, the split or other devices."""

    seed: int
    model: ModelSettings
    codec: CodecSettings
    training: TrainingSettings
    forecast: bool = False
    own: bool = False
    """Whether it is the one forecast. It is then the coordinator's own sensor, and hands over its window."""
