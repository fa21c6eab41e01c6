"""A small generated data set to try things on. It is drawn, not simulated from physics."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from splitsense.seeds import generator
from splitsense.storage import write_bytes

# Speed along the heading, and the rate and size of the sway round it.
MOTIONS = {
    "run": (0.6, 4.0, 0.25),
    "shuffle": (0.15, 3.0, 0.1),
    "stand": (0.0, 1.0, 0.03),
    "walk": (0.35, 2.5, 0.2),
}
BEARINGS = {"east": 0.0, "north": 2.1, "west": 4.2}
SIDE = 32


def write_demo(folder: Path, samples_per_class: int = 250) -> None:
    """Three sensors draw a mover's speed towards them against time; each is blind to sideways motion."""
    speed, time = np.meshgrid(np.linspace(1, -1, SIDE), np.linspace(0, 1, SIDE), indexing="ij")
    for motion, (pace, rate, sway) in MOTIONS.items():
        for index in range(samples_per_class):
            rng = generator(0, motion, index)
            heading, phase = rng.uniform(0, 2 * np.pi, 2)
            trace = rng.uniform(0.85, 1.15) * (pace + sway * np.sin(2 * np.pi * rate * time + phase))
            for device, bearing in BEARINGS.items():
                echo = np.exp(-(((speed - trace * np.cos(heading - bearing)) / 0.08) ** 2))
                pixels = (60 + 140 * echo + rng.normal(0, 25, echo.shape)).clip(0, 255).astype(np.uint8)
                if not (path := folder / device / motion / f"{index}.png").exists():
                    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
                    write_bytes(path, buffer.getvalue())
