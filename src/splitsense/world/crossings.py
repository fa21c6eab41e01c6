"""The people of the camera-link scene, and where they head."""

from functools import partial

import numpy as np

from splitsense.seeds import generator
from splitsense.settings.scene import Room
from splitsense.world import gait
from splitsense.world.beam import frame
from splitsense.world.walks import Walker, walker

LANES = (0.25, 0.75)
"""Where people cross, as shares of the beam's length."""
ASIDE_M = (0.9, 1.4)
"""How far from the beam they head."""
FROM_WALLS_M = 0.1


def walkers(room: Room, recording: str, duration_s: float) -> list[Walker]:
    """Each has a lane of their own. The same people appear in every recording."""
    scene, (axes, length_m) = room.scene, frame(room.beam)
    lanes = np.linspace(*LANES, scene.walkers + 1) * length_m
    low, high = np.add(scene.bounds, [[FROM_WALLS_M], [-FROM_WALLS_M]])

    def goal(lane: int, rng: np.random.Generator, side: int) -> complex:
        offsets = rng.uniform(lanes[lane], lanes[lane + 1]), side * rng.uniform(*ASIDE_M), 0
        x, y, _ = (room.beam.transmitter + offsets @ axes).clip(low, high)
        return complex(x, y)

    found = []
    for lane in range(scene.walkers):
        build, rng = generator(scene.seed, "walker", lane), generator(scene.seed, "walk", recording, lane)
        height_m, style = build.uniform(*scene.walker_height_m), gait.Style.draw(build, scene.variety)
        found.append(walker(height_m, style, partial(goal, lane, rng), duration_s, rng))
    return found
