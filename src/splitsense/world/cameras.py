"""What a depth camera in the room sees. Depth is the distance along its axis, as real ones report it."""

import io
import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from splitsense.radio import Reals
from splitsense.settings.camera import Camera
from splitsense.settings.scene import SceneSettings
from splitsense.world import body

EDGE_M = 0.3
"""A step in depth from one pixel to the next at which readings tend to fail."""
_VALUES_AT_ONCE = 200_000


class DepthCamera:
    def __init__(self, scene: SceneSettings, camera: Camera) -> None:
        self.camera, self.position = camera, np.array(camera.position)
        ahead = body.unit(np.subtract(camera.look_at or scene.middle, camera.position))
        # A camera that looks straight down has the room's length running up its picture.
        right = body.unit(np.cross(ahead, [0, 0, 1.0] if abs(ahead[2]) < 0.9999 else [1.0, 0, 0]))
        down, roll = np.cross(ahead, right), math.radians(camera.roll_deg)
        right, down = (
            math.cos(roll) * right + math.sin(roll) * down,
            math.cos(roll) * down - math.sin(roll) * right,
        )
        self._size = height, width = [camera.binning * side for side in camera.picture_size]
        pitch = 2 * math.tan(math.radians(camera.view_deg) / 2) / width
        rows, columns = ((np.arange(side) - (side - 1) / 2) * pitch for side in (height, width))
        self._rays = (ahead + rows[:, None, None] * down + columns[:, None] * right).reshape(-1, 3)
        self._products = np.einsum("pi,pj->ijp", self._rays, self._rays).reshape(9, -1)
        walls = np.where(self._rays > 0, *scene.bounds[::-1]) - self.position
        self._room = np.divide(walls, self._rays, np.full(walls.shape, np.inf), where=self._rays != 0).min(1)

    def depths_m(self, *people: body.Ellipsoids) -> Reals:
        """Moments × height × width, before noise and binning."""
        centres = np.concatenate([parts.centres for parts in people], axis=1) - self.position
        shapes = np.concatenate([body.shapes(parts, -2) for parts in people], axis=1)
        # The ray t·r meets (x − c)ᵀS(x − c) = 1 where (rᵀSc)² ≥ rᵀSr (cᵀSc − 1), which is quadratic in r.
        pulled = np.einsum("...ij,...j->...i", shapes, centres)
        outside = body.dot(pulled, centres) - 1
        cones = pulled[..., None] * pulled[..., None, :] - outside[..., None, None] * shapes
        count, parts = outside.shape
        depths, pixels = np.tile(self._room.astype(np.float32), count), len(self._room)
        cones, pulled, outside = cones.reshape(-1, 9), pulled.reshape(-1, 3), outside.ravel()
        for first in range(0, len(cones), size := max(1, _VALUES_AT_ONCE // pixels)):
            margins = (cones[first : first + size] @ self._products).ravel()
            part, pixel = np.divmod((hits := np.flatnonzero(margins > 0)) + first * pixels, pixels)
            nearest = outside[part] / (body.dot(pulled[part], self._rays[pixel]) + np.sqrt(margins[hits]))
            np.minimum.at(
                depths,
                part // parts * pixels + pixel,
                np.where(nearest > 0, nearest, np.inf).astype(np.float32),
            )
        return depths.reshape(count, *self._size)

    def readings_mm(self, depths_m: Reals, rng: np.random.Generator) -> NDArray[np.uint16]:
        """Binned, with noise, and with zero where most of a bin has no reading."""
        camera, edges = self.camera, np.zeros(depths_m.shape, bool)
        steps = abs(np.diff(depths_m, axis=2)) > EDGE_M
        edges[..., 1:] = steps
        edges[..., :-1] |= steps
        read = (depths_m >= camera.range_m[0]) & (depths_m <= camera.range_m[1])
        read[edges] &= rng.random(np.count_nonzero(edges)) >= camera.edge_holes
        count, total = (
            sum(
                values[:, row :: camera.binning, column :: camera.binning]
                for row, column in np.ndindex(camera.binning, camera.binning)
            )
            for values in (read.view(np.uint8), depths_m * read)
        )
        mean_m = np.asarray(total / np.maximum(count, 1))
        noisy_m = mean_m + camera.noise_m * mean_m**2 * rng.standard_normal(mean_m.shape, np.float32)
        kept = (count >= camera.binning**2 / 2) & (rng.random(mean_m.shape, np.float32) >= camera.holes)
        return np.asarray(np.rint(1000 * noisy_m).clip(1, 65535) * kept, np.uint16)


def frame_name(time_s: float) -> str:
    return f"{time_s:.6f}.png"


def depth_picture(readings_mm: NDArray[np.uint16]) -> bytes:
    Image.fromarray(readings_mm).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
