"""Each party's trained model as an ONNX file, which runs without PyTorch."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from splitsense.errors import InputError, extra
from splitsense.experiments.deployment.joining import DeviceFolder
from splitsense.experiments.runs.trained import Run, load
from splitsense.progress import Progress, silent
from splitsense.settings.options import PathName
from splitsense.storage import write_bytes, write_json

FORMAT = 1


def export(run: PathName, out: PathName | None = None, *, progress: Progress = silent) -> Path:
    """Write the models in a run's or a networked device's folder as ONNX, by default to `onnx` inside it."""
    for module in ("onnx", "onnxscript", "onnxruntime"):
        extra(module, "export", "Exporting")
    folder = Path(run).expanduser()
    target = folder / "onnx" if out is None else Path(out).expanduser()
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} exists and is not a folder. Choose another --out.")
    source = (
        DeviceFolder(folder)
        if (folder / "device.json").exists()
        else run
        if isinstance(run, Run)
        else load(folder)
    )

    from splitsense.experiments.exports.rebuilding import parties_of
    from splitsense.experiments.exports.tracing import convert

    parties = parties_of(source)
    files: dict[str, bytes] = {}
    traced: dict[str, Any] = {}
    index: dict[str, Any] = {"format": FORMAT, "splitsense": version("splitsense")}
    index |= {"coordinator": None, "devices": {}}
    for done, party in enumerate(parties):
        progress("Exporting", done, len(parties))
        files[party.file], ends = convert(party, traced)
        entry = {"file": party.file} | ends | party.facts
        if party.device is None:
            index["coordinator"] = entry
        else:
            index["devices"][party.device] = entry
    progress("Exporting", len(parties), len(parties))
    for name, content in files.items():
        write_bytes(target / name, content)
    write_json(target / "export.json", index)
    return target
