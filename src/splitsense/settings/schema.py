"""Every setting of an experiment. `None` means: decided from the data when the run starts."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from splitsense.settings.radar import Decibels, Point
from splitsense.settings.scene import Room
from splitsense.settings.section import Count, Listed, Positive, Section, Seed, Share, Side

MAX_DEVICES = 256
MAX_CLASSES = 10_000
MAX_BATCH = 65_536

Task = Literal["classification", "regression"]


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
    code_length: Annotated[int, Field(ge=0, le=65_536)] | None = None
    width: Annotated[int, Field(ge=1, le=512)] | None = None
    tolerant: bool | None = None
    fusion: str = "concat"
    fusion_weights: dict[str, Positive] | None = None
    head: str | None = None


class CodecSettings(Section):
    uplink: str = "float32"
    downlink: str = "float32"


class TrainingSettings(Section):
    scheme: Literal["split", "upload", "average"] = "split"
    steps: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    batch_size: Annotated[int, Field(ge=1, le=MAX_BATCH)] | None = 32
    optimizer: Literal["sgd", "adamw"] = "sgd"
    learning_rate: Positive | None = 0.01
    momentum: Annotated[float, Field(ge=0, lt=1)] | None = 0.0
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    schedule: Literal["constant", "one-cycle"] = "constant"
    augment: Annotated[float, Field(ge=0, le=3)] | None = 0.0
    settle: Share | None = 0.0
    label_smoothing: Share = 0.0
    balance: Share = 0.0
    rehearse_silence: bool = False
    weigh_devices: bool = False
    evaluate_every: Count | None = None
    callback: str | None = None


class LinkSettings(Section):
    kind: str = "memory"
    rate_bps: Positive = 200_000.0
    level: Literal["symbols", "waveform"] = "symbols"
    power_dbm: Decibels | None = None
    gain_db: Decibels = 0.0
    packet_bytes: Annotated[int, Field(ge=8, le=4096)] = 512
    attempts: Annotated[int, Field(ge=1, le=100)] = 8
    position: Point | None = None
    """Of a coordinator that has no sensor."""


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

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        model = self.model
        if model.split is not None and model.network is None:
            raise ValueError("model.split needs a model.network to cut")
        if self.training.scheme == "average":
            if model.network is None or model.encoder or model.head or model.split is not None:
                raise ValueError(
                    "weight averaging takes a whole model.network, with no split, encoder or head"
                )
        elif model.network and model.split is None:
            raise ValueError("model.network needs model.split: the last layer that a device keeps")
        if model.network and model.code_length and not model.head:
            raise ValueError(
                "model.code_length changes what model.network's later layers get; set model.head"
            )
        if model.fusion_weights and model.fusion != "weighted":
            raise ValueError("model.fusion_weights needs model.fusion = 'weighted'")
        if self.link.position:
            self.scene.require_inside("link.position", self.link.position)
        return self


class DeviceSettings(Section):
    """What a device is told about an experiment: nothing of the labels, the split or other devices."""

    seed: int
    model: ModelSettings
    codec: CodecSettings
    training: TrainingSettings
