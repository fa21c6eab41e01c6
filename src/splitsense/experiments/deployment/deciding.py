"""A trained coordinator with no devices at hand: from one sample's codes to its prediction."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from splitsense.experiments.folder import RunFolder
from splitsense.learning.checkpoints import read_state
from splitsense.learning.coordinator import stored_model
from splitsense.learning.schemes import SCHEMES
from splitsense.learning.session import Heard, Roster, Session
from splitsense.learning.switchboard import Switchboard
from splitsense.links.memory import MemoryLink
from splitsense.protocol.codecs import decode_finite, make_codecs
from splitsense.settings.parts import Parts


class Decisions:
    def __init__(self, folder: RunFolder) -> None:
        experiment, trained, parts = folder.experiment(), read_state(folder.party()[0]), Parts()
        self._objective, self.devices = stored_model(trained)
        self.windowed, self._horizon_s = experiment.windowed, experiment.windows.horizon_s or 0
        nobody = Switchboard(MemoryLink({}, experiment.link), [], {}, experiment.seed)
        session = Session(
            experiment,
            Roster([], 0, np.empty(0)),
            self._objective,
            nobody,
            parts,
            torch.device("cpu"),
            self.devices,
        )
        self._scheme = SCHEMES[experiment.training.scheme](session, trained)
        self._codecs = {
            name: make_codecs(experiment.device_settings(name), parts)[0] for name in self.devices
        }

    def decode(self, device: str, payload: bytes) -> Tensor:
        shape = self.devices[device]
        return torch.from_numpy(decode_finite(self._codecs[device], payload, (1, math.prod(shape)))).view(
            1, *shape
        )

    def decide(self, name: str, end: int | None, codes: Mapping[str, Tensor]) -> dict[str, Any]:
        columns = [
            codes[device] if device in codes else torch.zeros(1, *shape)
            for device, shape in self.devices.items()
        ]
        estimates = self._scheme.estimate(
            Heard(columns, torch.tensor([[float(d in codes) for d in self.devices]]))
        )
        values, classes = np.nan_to_num(estimates[0]).tolist(), self._objective.classes
        found: dict[str, Any] = {"id": name} | (
            {} if end is None else {"time": round(end / 1e6 + self._horizon_s, 6)}
        )
        if classes:
            found["prediction"] = classes[int(self._objective.guesses(estimates)[0])]
            found["probabilities"] = {
                label: round(value, 6) for label, value in zip(classes, values, strict=True)
            }
        else:
            found |= zip(("prediction", "lower", "upper"), values, strict=False)
        return found | {"silent": [device for device in self.devices if device not in codes]}
