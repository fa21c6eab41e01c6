"""Finding captures and their settings."""

from collections.abc import Iterator
from pathlib import Path

from splitsense.data.captures import infineon, ti
from splitsense.data.captures.arrays import open_array
from splitsense.data.captures.capture import Capture
from splitsense.errors import InputError, some
from splitsense.settings.files import MAX_FILE_BYTES, read_values, validate
from splitsense.settings.radar import Conversion
from splitsense.settings.recipes import Values

SUFFIXES = (".bin", ".npy", ".mat")
_CONFIGS = (".cfg", ".toml")
DEEPEST = 3


def _listed(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def data_file(path: Path) -> Path | None:
    """The file that holds the samples, if this path is one capture."""
    if path.is_file():
        return path if path.suffix.lower() in SUFFIXES else None
    if infineon.is_recording(path):
        return path / infineon.DATA
    # Infineon's tools put each radar's folder inside that of the recording.
    inside = [
        inner for inner in _listed(path) if inner.name.startswith("RadarIfx") and infineon.is_recording(inner)
    ]
    return inside[0] / infineon.DATA if len(inside) == 1 else None


def find_captures(folder: Path, depth: int = DEEPEST) -> Iterator[Path]:
    for path in _listed(folder):
        if data_file(path):
            if not ti.is_later_part(path):
                yield path
        elif path.is_dir():
            if depth == 1:
                raise InputError(f"{path} lies too deep. Captures belong in <device>/<class>/<name>.")
            yield from find_captures(path, depth - 1)


def _nearest_config(file: Path, root: Path) -> Path | None:
    """The settings file of the same name, or else the only one in the nearest folder that has any."""
    if infineon.is_recording(file.parent) and file.name == infineon.DATA:
        return file.with_name(infineon.CONFIG)
    for suffix in _CONFIGS:
        if (own := file.with_suffix(suffix)).is_file():
            return own
    for folder in file.parents:
        listed = _listed(folder)
        taken = {path.stem for path in listed if path.suffix.lower() in SUFFIXES}
        found = [path for path in listed if path.suffix.lower() in _CONFIGS and path.stem not in taken]
        if len(found) > 1:
            raise InputError(
                f"{file} could belong to {some(path.name for path in found)}. Choose with --config."
            )
        if found or folder == root:
            return found[0] if found else None
    return None


def _read_config(path: Path, raw: bool) -> Values:
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 MiB for a configuration.")
    if path.suffix.lower() == ".toml":
        return read_values(path, Conversion)
    if path.suffix.lower() == ".json":
        return infineon.read_config(path)
    # The order of I and Q concerns raw words. An array has been decoded already.
    return ti.read_config(path) | ({} if raw else {"capture.swap_iq": False})


def open_capture(path: Path, root: Path, config: Path | None, overrides: Values) -> Capture:
    """`root` is the highest folder in which its settings may lie."""
    if not (file := data_file(path)):
        raise InputError(f"{path} is not a capture: a .bin, .npy or .mat file, or an Infineon recording.")
    raw = file.suffix.lower() == ".bin"
    own = config is None or infineon.is_recording(file.parent)
    sources = [source for source in (_nearest_config(file, root) if own else None, config) if source]
    values = {
        key: value for source in sources for key, value in _read_config(source, raw).items()
    } | overrides
    try:
        settings = validate(Conversion, values)
    except InputError as error:
        raise InputError(f"{sources[-1] if sources else path}: {error}") from error
    reader = ti.open_bin if raw else open_array
    return Capture(file, settings.capture, *reader(file, settings.capture), settings.spectrogram)
