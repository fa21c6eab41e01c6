"""One stiff-legged walk, written as BVH in the ways that exporters write it."""

import numpy as np
from scipy.spatial.transform import Rotation

# Each joint's parent and offset, in centimetres, with y up and z ahead.
SKELETON = {"Hips": (None, (0, 0, 0)), "Spine": ("Hips", (0, 50, 0)), "Head": ("Spine", (0, 10, 0))}
for side, x in (("Left", 1), ("Right", -1)):
    SKELETON |= {
        f"{side}Arm": ("Spine", (20 * x, 0, 0)),
        f"{side}ForeArm": (f"{side}Arm", (30 * x, 0, 0)),
        f"{side}Hand": (f"{side}ForeArm", (26 * x, 0, 0)),
        f"{side}UpLeg": ("Hips", (10 * x, 0, 0)),
        f"{side}Leg": (f"{side}UpLeg", (0, -45, 0)),
        f"{side}Foot": (f"{side}Leg", (0, -45, 0)),
    }
ENDS = {"Head": (0, 20, 0), "LeftHand": (15, 0, 0), "RightHand": (-15, 0, 0)}


def write_bvh(
    path,
    order="ZXY",
    scale=1,
    z_up=False,
    root_turned=False,
    positions_everywhere=False,
    t_pose=False,
    fps=120,
    rename=(),
    newline="\n",
    swing_deg=25,
):
    times = np.arange(2 * fps) / fps
    swing = np.radians(swing_deg) * np.sin(2 * np.pi * times)[:, None]
    turns = {}
    for side, x in (("Left", 1), ("Right", -1)):
        turns[f"{side}UpLeg"] = Rotation.from_rotvec(swing * [x, 0, 0])
        turns[f"{side}Arm"] = Rotation.from_rotvec(swing * [-x, 0, 0]) * Rotation.from_rotvec(
            [0, 0, -1.2 * x]
        )
    upright = Rotation.from_matrix([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
    axes = upright if z_up else Rotation.identity()
    lines, columns = ["HIERARCHY"], []

    def offset(values):
        return "OFFSET " + " ".join(f"{value + 0:.6g}" for value in (scale * axes.apply(values)).round(9))

    def write(name):
        parent, place = SKELETON[name]
        turn = axes * turns.get(name, Rotation.identity(len(times))) * axes.inv()
        places = axes.apply(
            np.tile(place, (len(times), 1)) if parent else [0, 97, 0] + times[:, None] * [0, 0, 60]
        )
        if root_turned and not parent:
            turn, places = upright * turn, upright.apply(places)
        channels = [f"{axis}rotation" for axis in order]
        if positions_everywhere or not parent:
            channels = ["Xposition", "Yposition", "Zposition", *channels]
            columns.append(scale * places)
        columns.append(turn.as_euler(order, degrees=True, suppress_warnings=True))
        title = f"{'JOINT' if parent else 'ROOT'} {dict(rename).get(name, name)}"
        lines.extend([title, "{", offset(place), f"CHANNELS {len(channels)} {' '.join(channels)}"])
        children = [child for child, (above, _) in SKELETON.items() if above == name]
        for child in children:
            write(child)
        lines.extend(["}"] if children else ["End Site", "{", offset(ENDS.get(name, (0, -7, 18))), "}", "}"])

    write("Hips")
    frames = np.hstack(columns)
    frames = np.vstack([0 * frames[:1], frames]) if t_pose else frames
    lines += ["MOTION", f"Frames: {len(frames)}", f"Frame Time: {1 / fps:.7f}"]
    lines += [" ".join(f"{value:.5f}" for value in frame) for frame in frames]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", newline=newline)
    return path
