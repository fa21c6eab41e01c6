"""Users' own encoders, heads, fusions, codecs, links and callbacks, found by `module:name`."""

import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from splitsense.errors import InputError, Refusal, suggest
from splitsense.settings.hardware import MODELLED, PRESETS
from splitsense.settings.recipes import Values

Factory = Callable[..., Any]
_CODECS = ("float32", "float16", *(f"int{bits}" for bits in range(1, 9)))
BUILT_IN: dict[str, tuple[str, ...]] = {
    "data.reader": (),
    "model.network": ("radar-cnn", "hetsl"),
    "model.encoder": ("conv", "dense", "summary", "components"),
    "model.fusion": ("average", "weighted", "concat"),
    "model.head": ("dense", "noisy", "smooth", "hetsl"),
    "codec.uplink": _CODECS,
    "codec.downlink": _CODECS,
    "link.kind": ("memory", *PRESETS, *MODELLED),
    "training.callback": (),
}
"""The settings that name a part, and the names that need no module. Known here, before PyTorch loads."""
_OWN = {
    "encoder": "model.encoder",
    "uplink": "codec.uplink",
    "downlink": "codec.downlink",
    "link": "link.kind",
}


def role_of(key: str) -> str | None:
    """Which of `BUILT_IN` a setting stands for, if any."""
    return (
        _OWN.get(key.rpartition(".")[2]) if key.startswith("devices.") else key if key in BUILT_IN else None
    )


def _written(part: Any) -> Any:
    """The class or function behind a part."""
    if isinstance(part, partial):
        return _written(part.args[0] if part.func is deepcopy else part.func)
    return part if hasattr(part, "__qualname__") else type(part)


@dataclass
class Parts:
    """Finds the code behind a name. A run folder stores only names, and is never searched for code."""

    folders: list[Path] = field(default_factory=lambda: [Path.cwd()])
    given: dict[tuple[str, str], Factory] = field(default_factory=dict)
    """Python objects, by the setting that they serve and their name."""
    allowed: Collection[str] | None = None
    """If given, the only names that are imported: another party must not choose what code runs here."""

    def adopt(self, values: Values) -> Values:
        """Remember the Python objects among `values`, and put their names in their place."""
        named = dict(values)
        for key, part in values.items():
            if not (role := role_of(key)):
                continue
            if role.startswith("codec.") and hasattr(part, "decode") and not callable(part):
                # Each party needs a codec to itself.
                part = partial(deepcopy, part)
            if callable(part):
                owner = _written(part)
                # What a name alone would not bring back must not look as if it could be imported.
                name = f"{owner.__module__}:{owner.__qualname__}{' with arguments' * (owner is not part)}"
                named[key] = f"{name} for {key}" if key != role and (" " in name or "<" in name) else name
                self.given[role, named[key]] = part
        return named

    def fingerprint(self, values: Values) -> str:
        """Of the source of the user's parts among these settings, all of which must exist."""
        sources = []
        for key, name in values.items():
            if name is not None and (role := role_of(key)) and name not in BUILT_IN[role]:
                part = self.find(role, name, {}, key)
                # Code that was typed at a prompt has no source to find.
                with suppress(OSError, TypeError):
                    sources.append(inspect.getsource(_written(part)))
                if isinstance(part, partial):
                    given = [
                        getattr(value, "__dict__", value) for value in (*part.args, *part.keywords.items())
                    ]
                    sources.append(re.sub(r"0x\w+", "", repr(given)))
        return sha256("".join(sources).encode()).hexdigest()[:16] if sources else ""

    def find(self, key: str, name: str, built_in: Mapping[str, Factory], own_key: str = "") -> Factory:
        """The part that the setting `key`, or a device's `own_key` in its place, names."""
        if (key, name) in self.given:
            return self.given[key, name]
        if name in built_in:
            return built_in[name]
        if ":" not in name:
            hint = suggest(name, known) if (known := built_in or BUILT_IN[key]) else ""
            raise InputError(
                f"Setting {own_key or key}: '{name}' is not known. {hint} Name your own as module:name."
            )
        if self.allowed is not None and name not in self.allowed:
            raise Refusal(f"Setting {key} names the code '{name}'. To let it run here, pass --allow {name}.")
        before = list(sys.path)
        sys.path.extend(map(str, self.folders))
        try:
            part: Factory = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"Setting {own_key or key}: '{name}' cannot be imported ({error}). Put its module in the "
                f"working folder or on PYTHONPATH, name it with --set {own_key or key}=MODULE:NAME, "
                "or pass the object itself from Python."
            ) from error
        finally:
            sys.path[:] = before
        return part
