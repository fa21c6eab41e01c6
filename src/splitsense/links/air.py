"""The analog uplink on which the channel itself averages the devices' codes."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from splitsense.errors import InputError, suggest
from splitsense.links.memory import MemoryLink
from splitsense.protocol import messages as m
from splitsense.protocol.link import Delivery, Endpoint, Frame
from splitsense.protocol.packing import unpack
from splitsense.protocol.requests import Requests
from splitsense.radio import Reals, aggregation
from splitsense.radio.noise import watts
from splitsense.seeds import generator
from splitsense.settings.hardware import LinkSettings


class AirLink(MemoryLink):
    """The coordinator gets the one noisy mean as every sender's code, so that average fusion yields it.

    The downlink is digital and free of errors.
    """

    def __init__(
        self,
        endpoints: Mapping[str, Endpoint],
        settings: LinkSettings,
        own: Mapping[str, LinkSettings],
        seed: int,
    ) -> None:
        """`own` holds each device's power limit and path loss."""
        super().__init__(endpoints, settings)
        self.settings, self.noise_w, self._seed = settings, watts(settings.noise_dbm), seed
        self.limits_w = {name: watts(link.sending_dbm()) for name, link in own.items()}
        self.muted: set[str] = set()
        """Devices that keep quiet. What has been mixed cannot be left out afterwards."""
        self._mean_gains = {name: 10 ** (-link.path_loss_db / 10) for name, link in own.items()}
        self._holds: dict[str, NDArray[np.bool_]] = {}
        self._powers_w: dict[str, float] = {}
        self._scaling: float | None = None

    def set_powers(self, powers_w: Mapping[str, float], scaling: float | None = None) -> None:
        """For the coming step. The others' powers, and without `scaling` that too, are chosen as usual."""
        for name, power_w in powers_w.items():
            if name not in self.limits_w:
                raise InputError(f"'{name}' does not send over the air. {suggest(name, self.limits_w)}")
            if not 0 <= power_w <= self.limits_w[name] * (1 + 1e-9):
                raise InputError(
                    f"'{name}' cannot send at {power_w:g} W: its limit is {self.limits_w[name]:g} W."
                )
        if scaling is not None and not 0 < scaling < math.inf:
            raise InputError(f"The receive scaling must be positive, not {scaling:g}.")
        self._powers_w, self._scaling = dict(powers_w), scaling

    def channel(self, step: int) -> Mapping[str, Mapping[str, float]]:
        return {
            name: {
                "gain": gain,
                "max_power_w": self.limits_w[name],
                "noise_w": self.noise_w,
                "snr_db": 10 * math.log10(self._mean_gains[name] * self.limits_w[name] / self.noise_w),
            }
            for name, gain in self._gains(generator(self._seed, "fading", step)).items()
        }

    def _gains(self, rng: np.random.Generator) -> dict[str, float]:
        fades = self.settings.fading == "rayleigh"
        return {name: mean * (rng.exponential() if fades else 1) for name, mean in self._mean_gains.items()}

    def code_seconds(self, payload: bytes, values: int) -> float:
        return math.ceil(values / 2) / self.settings.uses_per_s

    def exchange(self, frames: Sequence[Frame], rng: np.random.Generator | None) -> Delivery:
        # The senders and the receiver all know which symbol stands for which sample.
        for message in (m.decode(frame.payload) for frame in frames):
            if isinstance(message, m.Setup):
                self._count = len(m.unpack_roster(message.roster))
                self._requests = Requests(self._count, message.training, self._seed)
            elif isinstance(message, m.Request):
                self._request = message
        delivery = super().exchange(frames, rng)
        for name, payload in delivery.replies.items() if rng is None else ():
            if isinstance(ready := m.decode(payload), m.Ready):
                self._holds[name] = unpack(ready.holds, 1, self._count) == 1
        return delivery

    def uplink(
        self, sent: dict[str, bytes], rng: np.random.Generator
    ) -> tuple[dict[str, bytes], dict[str, float]]:
        messages = {name: m.decode(payload) for name, payload in sent.items()}
        codes = {name: message.payload for name, message in messages.items() if isinstance(message, m.Codes)}
        if len(codes) < len(sent):
            return super().uplink(sent, rng)
        chosen: dict[str, float] = {}
        scaling, step = None, self._request.step
        if step is not None:
            (chosen, scaling), self._powers_w, self._scaling = (self._powers_w, self._scaling), {}, None
        if not (names := [name for name in codes if name not in self.muted and chosen.get(name) != 0]):
            return {}, {}
        rows = self._requests.rows(self._request)
        held = np.stack([self._holds[name][rows] for name in names])
        flat = np.concatenate([np.frombuffer(codes[name], "<f4") for name in names])
        values = np.zeros((*held.shape, len(flat) // held.sum()))
        values[held] = flat.reshape(held.sum(), -1)
        gains = self._gains(rng if step is None else generator(self._seed, "fading", step))
        received_w, scaling = self._received_w({name: gains[name] for name in names}, chosen, scaling)
        total = aggregation.superposed(values, received_w, self.noise_w, scaling, rng)
        mean = (total / held.sum(0).clip(1)[:, None]).astype("<f4")
        replies = {
            name: m.encode(m.Codes(mean[own].tobytes())) for name, own in zip(names, held, strict=True)
        }
        return replies, dict.fromkeys(names, self.code_seconds(b"", mean.size))

    def _received_w(
        self, by_name: Mapping[str, float], chosen: Mapping[str, float], scaling: float | None
    ) -> tuple[Reals, float]:
        gains = np.array(list(by_name.values()))
        limits_w = np.array([self.limits_w[name] for name in by_name])
        usual = scaling or aggregation.best_scaling(gains, limits_w, self.noise_w)
        inverting_w = np.minimum(limits_w, usual / gains)
        powers_w = np.array(
            [chosen.get(name, power) for name, power in zip(by_name, inverting_w, strict=True)]
        )
        return gains * powers_w, scaling or aggregation.scaling_for(gains, powers_w, self.noise_w)
