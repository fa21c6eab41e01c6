"""A spectrogram as the picture that a network takes."""

import io
from functools import cache

import numpy as np
from PIL import Image

from splitsense.radio import Reals
from splitsense.settings.radar import SpectrogramSettings


def shades(power_db: Reals, range_db: float) -> Reals:
    """0 … 1, with 1 for the strongest point."""
    span = range_db or float(np.ptp(power_db)) or 1.0
    return np.asarray(np.maximum(1 + (power_db - power_db.max()) / span, 0), np.float32)


def picture(power_db: Reals, settings: SpectrogramSettings) -> bytes:
    """A colour-mapped PNG file: time runs to the right, and approaching is up."""
    height, width = settings.picture_size
    full = Image.fromarray(shades(power_db, settings.range_db)[::-1] * 255 + 0.5)
    small = full.resize((width, height), Image.Resampling.BILINEAR).convert("L")
    small.putpalette(_viridis())
    small.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


@cache
def _viridis() -> bytes:
    from matplotlib import colormaps

    return np.asarray(colormaps["viridis"](np.arange(256), bytes=True))[:, :3].tobytes()
