"""One party's files: its final weights and its last two checkpoints."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from splitsense.errors import InputError
from splitsense.storage import require_known_format, write_bytes

FORMAT = 1


class State(NamedTuple):
    tensors: dict[str, Tensor]
    facts: dict[str, Any]

    def under(self, prefix: str) -> dict[str, Tensor]:
        return {key.removeprefix(prefix): t for key, t in self.tensors.items() if key.startswith(prefix)}


def prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + key: tensor for key, tensor in tensors.items()}


def write_state(path: Path, state: State) -> None:
    tensors = {
        key: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for key, tensor in state.tensors.items()
    }
    write_bytes(path, save(tensors, {"splitsense": json.dumps({"format": FORMAT} | state.facts)}))


def read_state(path: Path) -> State:
    try:
        with safe_open(path, framework="pt") as file:
            facts = json.loads(file.metadata()["splitsense"])
            state = State({key: file.get_tensor(key).clone() for key in file.keys()}, facts)  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be read as splitsense weights: {error}") from error
    require_known_format({"format": facts.pop("format")}, FORMAT, path)
    return state


def inherit(module: nn.Module, tensors: dict[str, Tensor]) -> None:
    """Load trained weights. Where new classes or devices have enlarged a layer, the old part is filled."""
    own = module.state_dict()
    for key in own.keys() | tensors.keys():
        old, new = tensors.get(key), own.get(key)
        if old is None or new is None or old.ndim != new.ndim or any(map(int.__gt__, old.shape, new.shape)):
            raise InputError(f"The stored weights do not fit the model at '{key}'. Has its code changed?")
        new[tuple(map(slice, old.shape))] = old.to(new.device)


@dataclass(frozen=True)
class Shelf:
    """Where one party keeps what it has learned."""

    weights: Path
    checkpoints: Path

    def steps(self) -> list[int]:
        return sorted(int(path.stem) for path in self.checkpoints.glob("[0-9]*.safetensors"))

    def put(self, step: int, state: State) -> None:
        write_state(self._path(step), state)
        # The one before stays, for when another party is stopped before it stores this step.
        kept = [stored for stored in self.steps() if stored <= step][-2:]
        for stored in set(self.steps()) - set(kept):
            self._path(stored).unlink()

    def get(self, step: int) -> State:
        return read_state(self._path(step))

    def _path(self, step: int) -> Path:
        return self.checkpoints / f"{step}.safetensors"
