"""Recipes: named sets of values. Every scheme, published or ours, is one of these on the same engine."""

import re
from typing import Any

from splitsense.errors import InputError, suggest
from splitsense.settings.hardware import AIR, PRESETS

Values = dict[str, Any]
"""Settings by dotted key, such as `{"codec.uplink": "int4"}`."""


def _vertical(split: str, fusion: str) -> Values:
    return {"model.network": "radar-cnn", "model.split": split, "model.fusion": fusion}


_LEAN: Values = {
    "codec.uplink": "int4",
    "codec.downlink": "int4",
    "training.batch_size": None,
    "training.optimizer": "adamw",
    "training.learning_rate": None,
    "training.momentum": None,
    "training.weight_decay": 0.3,
    "training.schedule": "one-cycle",
    "training.augment": None,
    "training.settle": None,
    "training.loss": None,
    "training.label_smoothing": 0.1,
    "training.balance": 0.75,
    "training.rehearse_silence": True,
    "training.weigh_devices": True,
}
_CAMERA_PAPER: Values = {
    "model.network": "hetsl",
    "model.head": "hetsl",
    "model.fusion": "average",
    "model.width": 64,
    "windows.max_frames": 64,
    "training.optimizer": "adam",
    "training.learning_rate": 1e-3,
    "training.momentum": 0.9,
    "training.batch_size": 64,
    "training.steps": 1800,
}

# The schema's defaults are the radar paper's training: SGD at 0.01, batches of 32, float32 on the link.
RECIPES: dict[str, Values] = {
    "lean": _LEAN,
    # What a device is told must not depend on the labels, nor on whether they are classes or numbers.
    "label-free": _LEAN
    | {
        "model.encoder": "components",
        "model.tolerant": False,
        "codec.uplink": "int3",
        "training.weight_decay": 0.15,
        "training.scheme": "upload",
        "training.augment": 0.0,
        "training.settle": 0.0,
        "training.loss": "entropy",
        "training.silence_share": 0.3,
    },
    "label-dp": _LEAN | {"training.scheme": "flipped", "training.balance": 0.0, "training.loss": "entropy"},
    "vfl-a-ewa": _vertical("A", "average"),
    "vfl-a-cat": _vertical("A", "concat"),
    "vfl-b-ewa": _vertical("B", "average"),
    "vfl-b-cat": _vertical("B", "concat"),
    "on-device": _vertical("B", "average"),
    "h-feel": {"model.network": "radar-cnn", "training.scheme": "average"},
    "hetslagg": _CAMERA_PAPER,
    "hetslfedavg": _CAMERA_PAPER | {"training.scheme": "turns"},
    "centralized": {
        "model.network": "radar-cnn",
        "model.split": 0,
        "codec.uplink": "int8",
        "training.scheme": "upload",
    },
}


def device_number(recipe: str) -> int | None:
    """The k of `ed-k`, which is `on-device` on the k-th device."""
    match = re.fullmatch(r"ed-([1-9]\d{0,2})", recipe)
    return int(match[1]) if match else None


def is_on_device(recipe: str) -> bool:
    return recipe == "on-device" or device_number(recipe) is not None


def recipe_values(recipe: str) -> Values:
    name = "on-device" if is_on_device(recipe) else recipe
    if name not in RECIPES:
        raise InputError(f"There is no recipe '{recipe}'. {suggest(recipe, [*RECIPES, 'ed-1'])}")
    return RECIPES[name]


def link_values(values: Values) -> Values:
    """What the chosen links imply, unless it is given."""
    kinds = [value for key, value in values.items() if key == "link.kind" or key.endswith(".link")]
    implied: Values = {f"link.{key}": v for key, v in PRESETS.get(str(values.get("link.kind")), {}).items()}
    if AIR in kinds:
        implied |= {"model.fusion": "average", "codec.uplink": "float32"}
        implied |= {"training.rehearse_silence": False, "training.weigh_devices": False}
    return implied
