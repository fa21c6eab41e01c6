"""The link whose data rides on the radars' own chirps."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from splitsense.links.memory import MemoryLink
from splitsense.links.packets import Inbox, packet_shape, to_packets
from splitsense.protocol.link import Endpoint, Frame
from splitsense.radio import modem
from splitsense.radio.modem import Packets, Path
from splitsense.settings.hardware import LinkSettings


def airtime_s(path: Path, count: int, size: int) -> float:
    return count * (modem.PREAMBLE_CHIRPS + modem.CHIRPS_A_BYTE * size) * path.waveform.chirp_s


class IsacLink(MemoryLink):
    """Damaged packets are asked for again. A message that is incomplete after the last attempt is lost.

    The request to repeat, one bit a packet, costs airtime and is taken to arrive.
    """

    def __init__(
        self,
        endpoints: Mapping[str, Endpoint],
        settings: LinkSettings,
        uplinks: Mapping[str, Path],
        downlinks: Mapping[str, Path],
    ) -> None:
        super().__init__(endpoints, settings)
        self.settings, self.uplinks, self.downlinks = settings, uplinks, downlinks

    def seconds(self, payload: bytes) -> float:
        shape = packet_shape(len(payload), self.settings.packet_bytes)
        return airtime_s(next(iter(self.downlinks.values())), *shape)

    def channel(self, step: int) -> Mapping[str, Mapping[str, float]]:
        return {
            name: {
                "rate_bps": 2 / path.waveform.chirp_s,
                "snr_db": path.snr_db,
                "downlink_snr_db": self.downlinks[name].snr_db,
            }
            for name, path in self.uplinks.items()
        }

    def downlink(self, frame: Frame, rng: np.random.Generator) -> tuple[dict[str, bytes], float]:
        packets = to_packets(frame.payload, self.settings.packet_bytes)
        inboxes, seconds = {name: Inbox(*packets.shape) for name in frame.to}, 0.0
        for attempt in range(self.settings.attempts):
            if not (waiting := _waiting(inboxes)):
                break
            if attempt:
                seconds += max(self._request_s(self.uplinks[name], len(packets)) for name in waiting)
            # A broadcast repeats what any receiver lacks.
            again = (
                packets[np.any([inboxes[name].missing for name in waiting], axis=0)] if attempt else packets
            )
            seconds += airtime_s(self.downlinks[waiting[0]], *again.shape)
            for name in waiting:
                inboxes[name].take(*self._send([self.downlinks[name]], [again], rng))
        return _complete(inboxes), seconds

    def uplink(
        self, sent: dict[str, bytes], rng: np.random.Generator
    ) -> tuple[dict[str, bytes], dict[str, float]]:
        packets = {name: to_packets(payload, self.settings.packet_bytes) for name, payload in sent.items()}
        inboxes, seconds = {name: Inbox(*packets[name].shape) for name in sent}, dict.fromkeys(sent, 0.0)
        for attempt in range(self.settings.attempts):
            if not (waiting := _waiting(inboxes)):
                break
            again = [packets[name][inboxes[name].missing] if attempt else packets[name] for name in waiting]
            decoded = self._send([self.uplinks[name] for name in waiting], again, rng)
            for name, arrived in zip(waiting, decoded, strict=True):
                inboxes[name].take(arrived)
                seconds[name] += airtime_s(self.uplinks[name], *arrived.shape)
                seconds[name] += self._request_s(self.downlinks[name], len(packets[name])) if attempt else 0
        return _complete(inboxes), seconds

    def _request_s(self, path: Path, packets: int) -> float:
        return airtime_s(path, *packet_shape(math.ceil(packets / 8), self.settings.packet_bytes))

    def _send(
        self, paths: Sequence[Path], packets: Sequence[Packets], rng: np.random.Generator
    ) -> list[Packets]:
        """What one receiver decodes when these transmitters send at once."""
        if self.settings.level == "waveform":
            return modem.send_waveforms(paths, packets, rng)
        return [modem.send_symbols(path, sent, rng) for path, sent in zip(paths, packets, strict=True)]


def _waiting(inboxes: Mapping[str, Inbox]) -> list[str]:
    return [name for name, inbox in inboxes.items() if inbox.missing.any()]


def _complete(inboxes: Mapping[str, Inbox]) -> dict[str, bytes]:
    return {name: inbox.message() for name, inbox in inboxes.items() if not inbox.missing.any()}
