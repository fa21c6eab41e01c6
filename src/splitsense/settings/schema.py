"""Every setting of an experiment. `None` means: decided from the data when the run starts."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from splitsense.settings.radar import Decibels, Point
from splitsense.settings.scene import Room
from splitsense.settings.section import Count, Listed, Positive, Section, Seed, Share, Side
from splitsense.settings.windows import Clock, WindowSettings

MAX_DEVICES = 256
MAX_CLASSES = 10_000
MAX_BATCH = 65_536

Task = Literal["classification", "regression", "forecast", "events"]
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
    code_length: Annotated[int, Field(ge=0, le=65_536)] | None = None
    width: Annotated[int, Field(ge=1, le=512)] | None = None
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
    bandwidth_hz: Positive = 1.76e9
    clear_dbm: Decibels = -29.0
    noise_dbm: Decibels = -60.0
    faded: Annotated[list[str], Listed] = Field(default=[])
    """The devices whose mmWave link fades as the forecast series does."""
    operations_per_s: Positive = 1e10
    """Moves the link's clock on between transfers. A measured speed would make airtime unrepeatable."""


_Energy = Annotated[float, Field(ge=0, le=1e9)]


class PrivacySettings(Section):
    epsilon: Annotated[float, Field(gt=0, le=20)] = 2.0
    secret: Path | None = None
    """What the flipped labels are drawn from; by default a file in the run folder."""


class EnergySettings(Section):
    """The defaults are Horowitz's for 32 bits at 45 nm (ISSCC 2014)."""

    add_pj: _Energy = 0.9
    multiply_pj: _Energy = 3.7
    read_pj: _Energy = 5.0
    transmit_dbm: Decibels = 10.0
    sensing_w: dict[str, _Energy] | None = None
    sample_s: Positive | None = None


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
    energy: EnergySettings = EnergySettings()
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

    def device_settings(self, name: str) -> "DeviceSettings":
        training = self.training.model_copy(update={"steps": self.device_steps, "callback": None})
        forecast, own = bool(self.windows.forecast), bool(name) and name == self.windows.device
        return DeviceSettings(
            seed=self.seed, model=self.model, codec=self.codec, training=training, forecast=forecast, own=own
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
    def _parts_fit_together(self) -> Self:
        model = self.model
        if model.split is not None and model.network is None:
            raise ValueError("model.split needs a model.network to cut")
        if self.training.scheme == "average":
            if model.network is None or model.encoder or model.head or model.split is not None:
                raise ValueError(
                    "weight averaging takes a whole model.network, with no split, encoder or head"
                )
        elif model.network == HETSL and model.split is not None:
            raise ValueError("the camera paper's network takes no model.split")
        elif model.network not in (None, HETSL) and model.split is None:
            raise ValueError("model.network needs model.split: the last layer that a device keeps")
        if model.network and model.code_length and not model.head:
            raise ValueError(
                "model.code_length changes what model.network's later layers get; set model.head"
            )
        if self.training.scheme == "flipped" and self.training.balance:
            raise ValueError("training.balance would ask for rare classes more often, and so give them away")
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
    forecast: bool = False
    own: bool = False
    """Whether it is the one forecast. It is then the coordinator's own sensor, and hands over its window."""
