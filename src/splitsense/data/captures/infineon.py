"""Infineon recordings: a folder with `radar.npy` and `config.json`."""

from pathlib import Path

from splitsense.errors import InputError
from splitsense.settings.recipes import Values
from splitsense.storage import read_json

DATA, CONFIG = "radar.npy", "config.json"


def is_recording(folder: Path) -> bool:
    return (folder / DATA).is_file() and (folder / CONFIG).is_file()


def read_config(path: Path) -> Values:
    stored = read_json(path)
    try:
        shape = stored["device_config"]["fmcw_single_shape"]
        in_turns = shape.get("mimo_mode", "off") != "off"
        values = {
            "carrier_hz": shape["start_frequency_Hz"],
            "sweep_hz": float(shape["end_frequency_Hz"]) - float(shape["start_frequency_Hz"]),
            # With transmitters in turns, the file does not say whether its time covers one or all.
            "chirp_interval_s": None if in_turns else shape["chirp_repetition_time_s"],
            "frame_interval_s": shape["frame_repetition_time_s"],
            "samples_per_chirp": shape["num_samples_per_chirp"],
            "chirps_per_frame": shape["num_chirps_per_frame"],
            "receivers": len(shape["rx_antennas"]) * (len(shape["tx_antennas"]) if in_turns else 1),
            "axes": ("frame", "antenna", "chirp", "sample"),
        }
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is not an Infineon radar's configuration: {error} is missing or wrong."
        ) from error
    return {f"capture.{key}": value for key, value in values.items()}
