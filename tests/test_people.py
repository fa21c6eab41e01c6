from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sample_motion import SKELETON, write_bvh

from splitsense import InputError
from splitsense.experiments.job import make_job
from splitsense.world import body, gait
from splitsense.world.body import Joint, both
from splitsense.world.mocap import read_clip
from splitsense.world.people import Cast

walkers = st.builds(
    lambda height, speed, seed, variety: gait.Gait(
        height, speed * height, gait.Style.draw(np.random.default_rng(seed), variety)
    ),
    st.floats(0.5, 2.5),
    st.floats(gait.SLOWEST, 1.2),
    st.integers(0, 1000),
    st.floats(0, 3),
)


def cycle(walk, points=1001):
    return walk.poses(np.linspace(0, walk.cycle_s, points), 0.0)


def distance(poses, first, second):
    return np.linalg.norm(poses[:, both(first)] - poses[:, both(second)], axis=-1)


@given(walkers)
def test_a_planted_foot_does_not_slide(walk):
    poses, share = cycle(walk), np.linspace(0, 1, 1001)
    toes = poses[(share > 0.12) & (share < walk.support), Joint.TOE + 1]
    assert np.ptp(toes, axis=0).max() < 1e-9
    assert abs(toes[0, 2]) < 1e-9
    assert poses[..., 2].min() > -1e-3


@given(walkers)
@example(gait.Gait(1.8, 1.2 * 1.8, gait.Style(stride=1.35, sway=3)))
def test_bones_keep_their_length_and_a_cycle_advances_one_stride(walk):
    poses = cycle(walk)
    for first, second, share in (
        (Joint.HIP, Joint.KNEE, 0.245),
        (Joint.KNEE, Joint.ANKLE, 0.246),
        (Joint.SHOULDER, Joint.ELBOW, 0.186),
    ):
        assert np.abs(distance(poses, first, second) - share * walk.height_m).max() < 1e-9
    assert np.abs(poses[-1] - poses[0] - [walk.speed_mps * walk.cycle_s, 0, 0]).max() < 1e-9


def test_a_usual_walk_has_the_published_measures():
    walk = gait.Gait(1.8, 1.2 * 0.53 * 1.8)
    assert walk.stride_m == pytest.approx(1.346 * 1.2**0.5 * 0.954)
    poses = cycle(walk)
    thigh, shank = (
        body.unit(poses[:, a] - poses[:, b]) for a, b in ((Joint.KNEE, Joint.HIP), (Joint.ANKLE, Joint.KNEE))
    )
    assert 55 < np.degrees(np.arccos(body.dot(thigh, shank))).max() < 75
    speeds = np.diff(poses, axis=0) / (walk.cycle_s / 1000)
    assert 3 < speeds[:, Joint.ANKLE, 0].max() / walk.speed_mps < 4
    assert np.abs(np.diff(speeds, axis=0)).max() < 0.1
    assert poses[:, Joint.CROWN, 2].mean() == pytest.approx(1.8, abs=0.06)
    arm, leg = (poses[:, joint, 0] - poses[:, Joint.PELVIS, 0] for joint in (Joint.WRIST, Joint.KNEE))
    assert np.corrcoef(arm, leg)[0, 1] < -0.5


def test_a_standing_person_breathes_and_sways_on_still_feet():
    poses = gait.standing(1.8, np.arange(0, 120, 0.05), np.random.default_rng(0))
    assert np.ptp(poses[:, Joint.ANKLE :], axis=0).max() == 0
    assert 0.002 < poses[:, Joint.PELVIS, 0].std() < 0.01
    chest = poses[:, Joint.NECK, 2] - poses[:, Joint.PELVIS, 2]
    assert 12 <= np.abs(np.fft.rfft(chest - chest.mean())).argmax() / 2 <= 20


def test_cross_sections_are_those_of_geometrical_optics():
    x, y, z = np.eye(3)
    shape = body.Ellipsoids(np.zeros(3), z, y, np.array(0.3), np.array(0.2), np.array(0.1))
    found = [body.cross_sections_m2(shape, along) / body.SKIN_REFLECTIVITY / np.pi for along in (x, y, z)]
    assert found == pytest.approx([(0.2 * 0.3 / 0.1) ** 2, (0.1 * 0.3 / 0.2) ** 2, (0.1 * 0.2 / 0.3) ** 2])


def cast(**settings):
    return Cast(
        make_job("radar-room", {"settings": {f"scene.{k}": v for k, v in settings.items()}}).experiment
    )


@pytest.mark.parametrize(
    ("label", "heights", "speed"),
    [("child-walking", (0.9, 1.2), 0.5), ("adult-pacing", (1.6, 1.9), 0.25), ("standing", (0.9, 1.9), 0)],
)
def test_people_are_drawn_as_the_paper_says(label, heights, speed):
    room = cast()
    people = [room.draw(label, number) for number in range(200)]
    assert np.percentile([person.height_m for person in people], (0, 100)) == pytest.approx(heights, abs=0.02)
    speeds = [np.linalg.norm(person.path[-1] - person.path[0]) / 0.5 / person.height_m for person in people]
    assert np.mean(speeds) == pytest.approx(speed, abs=0.015)
    starts = np.array([person.path[0] for person in people])
    assert [*starts.min(0), *starts.max(0)] == pytest.approx([0.75, -1, 3.75, 1], abs=0.1)
    assert np.histogram([person.heading_deg for person in people], 4, (-180, 180))[0].min() > 30
    if speed:
        assert np.ptp([person.poses[0, Joint.ANKLE, 2] / person.height_m for person in people]) > 0.04


def test_long_walks_stay_in_the_room_or_are_refused():
    room = cast(duration_s=3)
    paths = np.vstack([room.draw("adult-walking", number).path for number in range(30)])
    assert (np.abs(paths - [2.25, 0]) <= [2.25, 1.5]).all()
    with pytest.raises(InputError, match=r"would leave the room of 4\.5 × 3 m"):
        cast(duration_s=10).draw("adult-walking", 1)


def test_a_bvh_file_gives_the_positions_that_its_angles_mean():
    clip = read_clip(write_bvh(Path("walk.bvh")))
    times = np.linspace(0.3, 1.5, 50)
    poses, unit = clip.poses(times), 0.491 / 90
    swing = np.radians(25) * np.sin(2 * np.pi * times)
    leg = poses[:, Joint.ANKLE] - poses[:, Joint.HIP]
    assert leg == pytest.approx(
        0.491 * np.column_stack([-np.sin(swing), 0 * swing, -np.cos(swing)]), abs=1e-3
    )
    assert np.diff(poses[:, Joint.PELVIS, 0]) / np.diff(times) == pytest.approx(60 * unit, rel=1e-2)
    assert poses[:, Joint.CROWN, 2] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "way",
    [
        {"order": "XYZ"},
        {"order": "YZX"},
        {"scale": 0.01},
        {"z_up": True},
        {"root_turned": True},
        {"positions_everywhere": True},
        {"t_pose": True},
        {"fps": 30},
        {"rename": {"LeftFoot": "l_ankle", "RightFoot": "r_ankle", "LeftHand": "mixamorig:WristLeft"}},
        {"newline": "\r\n"},
    ],
    ids=str,
)
def test_every_exporters_way_gives_the_same_motion(way):
    times = np.linspace(0.2, 1.5, 200)
    clean, other = (read_clip(write_bvh(Path("walk.bvh"), **options)).poses(times) for options in ({}, way))
    assert np.abs(other - clean).max() < 0.004
    assert np.abs(np.diff(other - clean, axis=0)).max() / (times[1] - times[0]) < 0.02


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "ends early"),
        (lambda text: "not a motion", "cannot be read as BVH"),
        (lambda text: text.replace("Foot", "Paw"), r"needs 2 limbs.*foot\|ankle.*LeftPaw"),
        (lambda text: text.replace("Frame Time: 0.0", "Frame Time: 8.0"), "at 10 to 2,000 a second"),
        (lambda text: text.replace(f"OFFSET {SKELETON['Head'][1][0]}", "OFFSET nan"), "not finite"),
        (lambda text: text.rpartition(" ")[0] + " nan\n", "not finite"),
    ],
)
def test_a_bad_bvh_file_is_named_with_the_cause(spoil, message):
    path = write_bvh(Path("walk.bvh"))
    path.write_text(spoil(path.read_text()))
    with pytest.raises(InputError, match=rf"walk\.bvh.*{message}"):
        read_clip(path)
