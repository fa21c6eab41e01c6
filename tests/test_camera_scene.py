"""Diffraction, depth pictures and walks, against theory and known geometry."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import splitsense
from splitsense import InputError
from splitsense.experiments.job import make_job
from splitsense.radio.diffraction import screen_loss_db, silhouette_field
from splitsense.settings.camera import Camera
from splitsense.settings.scene import SceneSettings
from splitsense.world import body
from splitsense.world.beam import received_dbm
from splitsense.world.cameras import DepthCamera
from splitsense.world.crossings import walkers

WAVE_M = 299_792_458 / 60e9
TWO = np.array([2.0])


def room(**settings):
    return make_job(
        "camera-link", {"settings": {k.replace("__", "."): v for k, v in settings.items()}}
    ).experiment


def test_the_3gpp_screen_gives_the_known_losses():
    aside = np.array([0, 0.15, 0.2, 0.3])
    loss_db = screen_loss_db((aside - 0.15, aside + 0.15), (-1.0, 0.7), TWO.repeat(4), TWO.repeat(4), WAVE_M)
    np.testing.assert_allclose(loss_db, [15.20, 5.18, 1.52, 0.43], atol=0.006)


def field(strips, levels=(-1e4, 1e4)):
    lefts, rights = np.array(strips, float).reshape(1, len(levels) - 1, -1, 2).transpose(3, 0, 1, 2)
    return silhouette_field(lefts, rights, np.array(levels), TWO, TWO, WAVE_M)[0]


@pytest.mark.parametrize("clearance", [-0.5, 0, 1, 2.4, 5])
def test_a_half_plane_loses_what_itu_r_p526_says(clearance):
    expected = 6.9 + 20 * np.log10(np.hypot(clearance - 0.1, 1) + clearance - 0.1)
    loss_db = -20 * np.log10(abs(field([(-1e4, clearance * np.sqrt(WAVE_M / 2))])))
    assert loss_db == pytest.approx(expected, abs=0.15)


def test_overlapping_parts_shade_once_and_a_disc_has_poissons_bright_spot():
    assert field([(0.05, 0.2), (-0.1, 0.1), (0, 0.02), (0.5, 0.5)]) == pytest.approx(field([(-0.1, 0.2)]))
    levels = np.linspace(-0.2, 0.2, 801)
    halves = np.sqrt(0.2**2 - ((levels[1:] + levels[:-1]) / 2) ** 2)
    assert abs(field(np.c_[-halves, halves], levels)) == pytest.approx(1, abs=0.01)


def ellipsoid(centre, halves):
    """Its half-lengths are along z, y and x."""
    vectors = (np.array([[vector]], float) for vector in (centre, (0, 0, 1), (0, 1, 0)))
    return body.Ellipsoids(*vectors, np.array([[halves[0]]]), np.array([halves[1]]), np.array([halves[2]]))


def camera(**settings):
    given = {"position": (0.5, 0, 1.5), "look_at": (4, 0, 1.5), "view_deg": 90, "picture_size": (201, 201)}
    return DepthCamera(SceneSettings(), Camera(**given | {"binning": 1} | settings))


def test_a_depth_picture_of_known_geometry():
    [depths] = camera().depths_m(
        ellipsoid((2.5, 0, 1.5), (0.8, 0.4, 0.5)), ellipsoid((0.1, 0, 1.5), (0.1, 0.1, 0.1))
    )
    slopes = (np.arange(201) - 100) * 2 / 201
    assert depths[100, 100] == pytest.approx(1.5) and depths[100, 130] == pytest.approx(4)
    assert (depths[100, 0], depths[200, 100]) == pytest.approx((1.5 / slopes[-1],) * 2)
    # The tangent from d to an ellipse with half-axes a along the view and b across: b / √(d² − a²).
    for line, half in ((depths[100], 0.4), (depths[:, 100], 0.8)):
        inside = abs(slopes) < half / np.sqrt(2**2 - 0.5**2)
        assert (line[inside] < 2).all() and (line[~inside & (abs(slopes) < 0.6)] > 2.4).all()
        np.testing.assert_allclose(
            ((line[inside] - 2) / 0.5) ** 2 + (line[inside] * slopes[inside] / half) ** 2, 1, 1e-4
        )


@pytest.mark.parametrize(
    ("pose", "pixel"),
    [
        ({}, (75, 50)),
        ({"roll_deg": 180}, (125, 150)),
        ({"position": (4.5, 0, 1.5), "look_at": (0, 0, 1.5)}, (75, 150)),
    ],
)
def test_left_is_left_and_up_is_up_from_any_pose(pose, pixel):
    ball, nothing = (ellipsoid((2.5, 1, 2), (size,) * 3) for size in (0.05, 1e-5))
    seen = camera(**pose).depths_m(ball) != camera(**pose).depths_m(nothing)
    np.testing.assert_allclose(np.argwhere(seen[0]).mean(0), pixel, atol=0.6)


def test_noise_grows_with_depth_and_holes_are_zero():
    sensor, rng = camera(holes=0.05, picture_size=(200, 200), binning=2), np.random.default_rng(0)
    for depth_m in (2, 4):
        readings = sensor.readings_mm(np.full((1, 400, 400), depth_m, np.float32), rng)
        read = readings[readings > 0]
        assert 1 - read.size / readings.size == pytest.approx(0.05, abs=0.005)
        assert (read.mean(), read.std()) == pytest.approx((1000 * depth_m, 1.5 * depth_m**2), rel=0.02)
    assert not sensor.readings_mm(np.full((1, 400, 400), 9, np.float32), rng).any()


@pytest.fixture(scope="module")
def walk():
    return room(), walkers(room(), "walk", 200), np.arange(2000) / 10


def test_the_walker_changes_speed_pauses_turns_and_keeps_a_body(walk):
    _, [person], times = walk
    (x, y), speed = person.track(times)[:, :2].T, np.hypot(*person.track(times, 1)[:, :2].T)
    crossings = np.flatnonzero(np.diff(y > 0))
    assert 30 < len(crossings) < 80 and abs(y).max() < 1.5 and x.min() > 0.5 and x.max() < 4
    assert speed[crossings].std() > 0.15 and np.diff(crossings).std() > 5 and speed.max() < 2.2
    assert 0.02 < (speed < 0.1).mean() < 0.4
    assert np.hypot(*person.track(times, 2)[:, :2].T).max() < 5
    poses = person.poses(times)
    thighs = np.linalg.norm(poses[:, body.Joint.HIP] - poses[:, body.Joint.KNEE], axis=1) / person.height_m
    np.testing.assert_allclose(thighs, body.THIGH, rtol=0.05)


def test_fades_come_with_the_body_and_are_as_deep_as_the_papers(walk):
    scene, people, times = walk
    loss_db = -29 - received_dbm(scene.beam, people, times, np.random.default_rng(0))
    aside = abs(people[0].track(times)[:, 1])
    assert loss_db[aside > 0.7].mean() == pytest.approx(0, abs=0.05)
    assert loss_db[aside > 0.7].std() == pytest.approx(0.3, abs=0.03)
    assert loss_db[aside < 0.05].min() > 8 and 18 < loss_db.max() < 26 and loss_db.min() < -1.5
    screen = scene.beam.model_copy(update={"blockage": "3gpp"})
    screen_db = -29 - received_dbm(screen, people, times, np.random.default_rng(0))
    assert np.corrcoef(loss_db, screen_db)[0, 1] > 0.9


def test_several_people_block_more_often():
    scene, times = room(scene__walkers=3), np.arange(500) / 10
    people, rng = walkers(scene, "walk", 50), np.random.default_rng(0)
    blocked = [(received_dbm(scene.beam, people[:count], times, rng) < -35).mean() for count in (1, 3)]
    assert blocked[1] > 2 * blocked[0] > 0


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/**/*.*")}


def test_the_scene_is_a_data_folder_that_grows_and_mends_to_the_same_bytes(tmp_path):
    whole = splitsense.simulate("camera-link", "whole", samples=90)
    grown = splitsense.simulate("camera-link", "grown", samples=50)
    (grown / "camera_a/walk/0.033333.png").unlink()
    assert files(splitsense.simulate("camera-link", grown, samples=90)) == files(whole)
    assert [len(list(whole.glob(f"camera_{name}/walk/*"))) for name in "ab"] == [270, 90]
    assert np.asarray(Image.open(whole / "camera_a/walk/0.000000.png")).dtype == np.uint16
    power, blockages = pd.read_csv(whole / "rf/walk.csv"), pd.read_csv(whole / "blockages.csv")
    within = sum(power["time"].between(row.start, row.end) for row in blockages.itertuples()) > 0
    assert within.any() and (within == (power["power_dbm"] < -35)).all()
    findings = splitsense.check(whole)
    assert [found.input.rpartition(", ")[2] for found in findings.devices.values()] == [
        "up to 4 in a sample",
        *["up to 2 in a sample"] * 2,
    ]


def test_radars_and_a_camera_watch_one_person():
    run = splitsense.run("radar-camera", steps=10, settings={"scene.samples": 30})
    devices = run.metrics["devices"]
    assert list(devices) == ["camera", "radar_1", "radar_2", "radar_3"]
    assert [(found["samples"], found["uplink_bits_per_sample"]) for found in devices.values()] == [
        (30, 32)
    ] * 4
    assert devices["radar_1"]["energy"]["prediction"]["sensing_j"] == 0.5


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cameras__camera_a__position": (9, 0, 1)}, "outside the room"),
        ({"cameras__rf__position": (1, 0, 1)}, "are the same"),
        ({"beam__receiver": (0.3, 0, 1)}, "1 m apart"),
        ({"scene__samples": 10**6}, "the limit is 86,400"),
        ({"radars__r__position": (1, 0, 1)}, "no radars"),
    ],
)
def test_an_impossible_scene_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        room(**settings)
