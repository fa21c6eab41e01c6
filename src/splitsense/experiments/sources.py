"""What a SOURCE stands for: a data folder, an experiment file, or a bundled experiment."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from splitsense.errors import InputError, suggest
from splitsense.experiments.scenes.simulated import SimulatedFolder
from splitsense.settings.camera import RECEIVER
from splitsense.settings.files import flatten, read_values, without_implied
from splitsense.settings.recipes import Values
from splitsense.settings.scene import PAPER_POSITIONS, PAPER_TABLES
from splitsense.settings.schema import Experiment
from splitsense.settings.section import names

BUNDLED: dict[str, Values] = {
    "radar-room": {"scene.kind": "radar-room", "link.kind": "isac"},
    "camera-link": {"scene.kind": "camera-link"},
    "radar-camera": {
        "scene.kind": "radar-room",
        "cameras.camera.position": (0.1, -1.4, 2.4),
        "cameras.camera.look_at": (2.0, 0.1, 0.7),
    },
}


def source_values(source: str, options: Values) -> Values:
    """The source's settings with the options applied. `./radar-room` names a folder, not the experiment."""
    path = Path(source).expanduser()
    if source in BUNDLED:
        values = dict(BUNDLED[source])
        if source == "radar-room":
            values["coordinator"] = _last_radar(options.get("data.devices"))
    elif path.is_dir():
        values = {"data.folder": path}
    elif path.is_file() and path.suffix.lower() == ".toml":
        values = without_implied(read_values(path))
    elif path.exists():
        raise InputError(f"{path} is neither a data folder nor an experiment's .toml file.")
    else:
        hint = suggest(source, BUNDLED)
        raise InputError(f"{path} does not exist." + (f" {hint}" if hint.endswith("?") else ""))

    folder = (values | options).get("data.folder")
    if isinstance(folder, str | PathLike) and (
        simulated := SimulatedFolder(Path(folder).expanduser()).values
    ):
        return _with_task(simulated | values | options)
    if kind := (values | options).get("scene.kind"):
        # A file's own sensors or people replace the paper's. Options change them, or add to them.
        described = {key.partition(".")[0] for key in values} - {"scene"}
        tables = PAPER_TABLES.get(str(kind), {})
        values = flatten({name: table for name, table in tables.items() if name not in described}) | values
    elif not folder:
        raise InputError(f"{path} names no data. Set folder under [data], or kind under [scene].")
    return _with_task(values | options)


def _with_task(values: Values) -> Values:
    """The camera paper's forecast and link, unless the scene is used for something else."""
    if values.get("scene.kind") != "camera-link" or values.get("data.labels"):
        return values
    paper: Values = {"windows.forecast": RECEIVER, "windows.look_back_s": 0.1, "windows.horizon_s": 0.5}
    paper |= {"link.kind": "mmwave", "link.faded": ["camera_a"] * ("cameras.camera_a.position" in values)}
    return paper | ({} if str(values.get("scene.test_samples", 0)) != "0" else {"split.test": 0.25}) | values


def _last_radar(devices: str | Sequence[str] | None) -> str:
    """The paper's third radar coordinates, or else the last of those that are used."""
    *_, third = PAPER_TABLES["radar-room"]["radars"]
    used = sorted(names(devices) if isinstance(devices, str) else devices or ())
    return used[-1] if used and third not in used else third


def default_places(experiment: Experiment, devices: Sequence[str]) -> Values:
    """Where the ISAC link is used and no radars are described, the devices stand as the paper's do."""
    if "isac" not in experiment.link_kinds or experiment.radars or len(devices) > len(PAPER_POSITIONS):
        return {}
    return {"radars": {name: {"position": at} for name, at in zip(devices, PAPER_POSITIONS, strict=False)}}
