"""The camera paper's link: Shannon's rate, which follows the fades."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from splitsense.links.memory import MemoryLink
from splitsense.protocol.link import Endpoint, Frame
from splitsense.radio import Reals
from splitsense.settings.hardware import LinkSettings


class Fades(NamedTuple):
    gains_db: Reals
    """Each holds for one interval. After the last they begin again."""
    interval_s: float


CLEAR = Fades(np.zeros(1), 1.0)


class MmWaveLink(MemoryLink):
    def __init__(
        self, endpoints: Mapping[str, Endpoint], settings: LinkSettings, fades: Mapping[str, Fades]
    ) -> None:
        super().__init__(endpoints, settings)
        self.bandwidth_hz, self.snr_db = settings.bandwidth_hz, settings.clear_dbm - settings.noise_dbm
        self.rate_bps = float(self._rates_bps(CLEAR)[0])
        self.fades = {name: fades.get(name, CLEAR) for name in endpoints}
        self._totals = {
            name: np.append(0, self._rates_bps(found).cumsum() * found.interval_s)
            for name, found in self.fades.items()
        }
        """The bits that can be sent from time 0 to the start of each interval."""

    def _rates_bps(self, fades: Fades) -> Reals:
        snr_db = (self.snr_db + fades.gains_db).clip(-100, 200)
        return np.asarray(self.bandwidth_hz * np.log2(1 + 10 ** (snr_db / 10)))

    def transfer_s(self, name: str, payload: bytes) -> float:
        """How long it takes from now, through whatever fades come."""
        totals, interval_s = self._totals[name], self.fades[name].interval_s
        start = self.clock_s / interval_s % (count := len(totals) - 1)
        first = min(int(start), count - 1)
        sent = totals[first] + (start - first) * (totals[first + 1] - totals[first])
        rounds, rest = divmod(sent + 8 * len(payload), totals[-1])
        last = int(totals.searchsorted(rest, "right")) - 1
        end = rounds * count + last + (rest - totals[last]) / (totals[last + 1] - totals[last])
        return float((end - start) * interval_s)

    def downlink(self, frame: Frame, rng: np.random.Generator) -> tuple[dict[str, bytes], float]:
        self.clock_s += (seconds := max(self.transfer_s(name, frame.payload) for name in frame.to))
        return dict.fromkeys(frame.to, frame.payload), seconds

    def uplink(
        self, sent: dict[str, bytes], rng: np.random.Generator
    ) -> tuple[dict[str, bytes], dict[str, float]]:
        return sent, {name: self.transfer_s(name, payload) for name, payload in sent.items()}

    def channel(self, step: int) -> Mapping[str, Mapping[str, float]]:
        found = {}
        for name, (gains_db, interval_s) in self.fades.items():
            now = int(self.clock_s / interval_s) % len(gains_db)
            rate_bps = (self._totals[name][now + 1] - self._totals[name][now]) / interval_s
            found[name] = {"rate_bps": float(rate_bps), "gain_db": float(gains_db[now])}
        return found
