import json
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from sample_motion import write_bvh

import splitsense
from splitsense import InputError
from splitsense.experiments.job import make_job
from splitsense.experiments.scenes import radar_room


def contents(folder, pattern="*/*/*.png"):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).glob(pattern)}


def test_samples_are_the_same_for_any_workers_count_and_interruption(monkeypatch):
    monkeypatch.setattr(radar_room, "VALUES_A_TASK", 3_000_000)
    whole = splitsense.simulate("radar-room", "one", samples=20, jobs=1)
    assert len(set(contents(whole).values())) == 60
    assert contents(splitsense.simulate("radar-room", "two", samples=20, jobs=2)) == contents(whole)

    def stop(stage, done, total):
        if done >= 10:
            raise KeyboardInterrupt

    splitsense.simulate("radar-room", "parts", samples=5, jobs=1)
    with pytest.raises(KeyboardInterrupt):
        splitsense.simulate("radar-room", "parts", samples=20, jobs=1, progress=stop)
    kept = Path("parts/radar_1/standing/1.png").stat().st_mtime_ns
    Path("parts/radar_2/standing/1.png").write_bytes(b"")
    assert len(contents("parts")) < 60
    assert sum(splitsense.check("parts").sizes.values()) == 20
    assert contents("parts") == contents(whole)
    assert contents("parts", "*.csv") == contents(whole, "*.csv")
    assert Path("parts/radar_1/standing/1.png").stat().st_mtime_ns == kept
    Path("parts/radar_3/standing/2.png").unlink()
    assert contents(splitsense.simulate("radar-room", "parts", samples=20)) == contents(whole)
    other = splitsense.simulate("radar-room", "other", samples=5, seed=1)
    assert not set(contents(other).values()) & set(contents(whole).values())


def test_options_move_and_add_radars_and_leave_the_others_alone(command):
    first = contents(splitsense.simulate("radar-room", "first", samples=5))
    changes = ["radars.radar_2.position=2,1.5,2", "radars.door={position=[2,-1.5,1], carrier_hz=77e9}"]
    done = command(
        "simulate", "radar-room", "--samples", 5, "--out", "second", *(f"--set={c}" for c in changes)
    )
    assert done.returncode == 0
    changed = {
        name.split("/")[0] for name, picture in contents("second").items() if picture != first.get(name)
    }
    assert changed == {"radar_2", "door"}
    assert Image.open("second/spectrograms.png").width > 800


def test_a_files_own_radars_and_people_replace_the_papers():
    Path("hall.toml").write_text(
        '[scene]\nkind = "radar-room"\nroom_m = [8, 6, 3]\n[radars.a]\nposition = [7, 3, 2]\n'
        "[radars.b]\nposition = [0, 0, 2]\n[people.slow]\nspeed = 0.2\n[people.fast]\nspeed = [1.0, 1.2]\n"
    )
    folder = splitsense.simulate("hall.toml", "hall", samples=20)
    assert {name.rpartition("/")[0] for name in contents(folder)} == {"a/slow", "a/fast", "b/slow", "b/fast"}
    [note, *_] = json.loads((folder / "simulation.json").read_text())["notes"]
    assert "±5.0 m/s in samples of fast" in note
    assert "alias" in note
    assert "slow" not in note
    assert [radar.carrier_hz for radar in make_job("hall.toml", {}).experiment.placed().values()] == [
        60e9,
        60.01e9,
    ]


def test_a_folder_never_mixes_two_rooms_or_takes_over_other_files():
    splitsense.simulate("radar-room", "room", samples=10)
    before = contents("room")
    with pytest.raises(InputError, match=r"radar\.power_dbm = 30\.0, not 0\.0"):
        splitsense.simulate("radar-room", "room", samples=10, settings={"radar.power_dbm": 0})
    with pytest.raises(InputError, match=r"scene\.samples = 10, not 5"):
        splitsense.simulate("radar-room", "room", samples=5)
    write_bvh(Path("motions/march/0.bvh"))
    with pytest.raises(InputError, match="other motion files"):
        splitsense.simulate("radar-room", "room", samples=10, settings={"scene.motions": "motions"})
    with pytest.raises(InputError, match="not a simulation's folder"):
        splitsense.simulate("radar-room", "room/radar_1", samples=10)
    assert contents("room") == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"radars.radar_1.position": (5, 0, 1)},
            r"radar_1.*outside the room: x = 5 m must be from 0 to 4\.5 m",
        ),
        ({"people.standing.height_m": -1.7}, r"height_m = -1\.7: .*greater than or equal to 0\.5"),
        ({"people.standing.speed": 3}, r"speed = 3: .*less than or equal to 1\.2"),
        (
            {"radar.sweep_hz": 4e9},
            r"4e\+09.*at 5\.15 m, beats at 1\.37e\+07 Hz.*limit is sample_rate_hz = 1e\+07",
        ),
        ({"scene.samples": 10**9}, "less than or equal to 1000000"),
        ({"scene.duration_s": 50, "radar.every_chirp": True}, "500,000,000 values.*limit is 33,554,432"),
        ({"scene.area_m": (5, 2)}, r"must fit the floor of \[4\.5, 3\.0\]"),
        ({"scene.room_m": (4.5, 3, 1.5)}, r"1\.9 m, above the ceiling at 1\.5 m"),
        ({"spectrogram.window_s": 1}, r"window_s = 1 must be from 0\.002 s"),
        ({"spectrogram.hop_s": 1e-5}, r"hop_s = 1e-05 must be at least window_s / 100 = 0\.0005"),
        ({"radars.extra.power_dbm": 0}, r"radars\.extra\.position: Field required"),
        ({"radars.radar_1.postion": (1, 1, 1)}, r"Did you mean 'radars\.radar_1\.position'"),
        ({"radars": {"a/b": {"position": (1, 1, 1)}}}, "becomes a folder"),
        ({"scene.classes": "standing,adult-walkin"}, "Did you mean 'adult-walking'"),
        ({"scene.motions": "nowhere"}, "nowhere is not a folder"),
    ],
)
def test_impossible_settings_are_refused_with_the_value_and_the_limit(settings, message):
    with pytest.raises(InputError, match=message):
        splitsense.simulate("radar-room", "room", settings=settings)
    assert not Path("room").exists()


def test_recorded_motions_are_classes_that_are_tested_on_clips_of_their_own():
    for number in range(3):
        write_bvh(Path(f"motions/march/{number}.bvh"), swing_deg=20 + number)
    settings = {"scene.motions": "motions", "scene.classes": "march,standing"}
    folder = splitsense.simulate("radar-room", "room", samples=40, settings=settings)
    Path("motions").rename("moved")
    run = splitsense.run(folder, steps=2)
    samples = pd.read_csv(run.folder / "samples.csv").merge(pd.read_csv(folder / "people.csv"), on="id")
    clips = samples.dropna(subset="clip").groupby(samples["part"] == "test")["clip"].agg(set)
    assert clips.to_dict() == {True: {"0.bvh"}, False: {"1.bvh", "2.bvh"}}
    with pytest.raises(InputError, match="other motion files"):
        write_bvh(Path("moved/march/0.bvh"), swing_deg=5)
        splitsense.simulate("radar-room", "room", samples=50, settings=settings | {"scene.motions": "moved"})


def test_the_bundled_room_simulates_once_trains_over_the_chirps_and_repeats_from_its_file():
    run = splitsense.run("radar-room", steps=150, settings={"scene.samples": 300})
    metrics, [data] = run.metrics, Path("runs").glob("radar-room-data-*")
    assert metrics["accuracy"] > 0.7
    assert [device["uplink_bits_per_sample"] for device in metrics["devices"].values()] == [32, 32, 0]
    # Friis at 4.6 m and 60 GHz, 1 W for 10 µs, against kT + 10 dB: 62.7 dB, before the walls' share.
    assert metrics["devices"]["radar_1"]["snr_db"] == pytest.approx(62.7, abs=8)
    assert {"room.pdf", "spectrograms.pdf"} <= {path.name for path in (run.folder / "plots").iterdir()}
    assert len(run.predict(data, devices="radar_1").dropna()) == 300
    again = splitsense.check(run.folder / "experiment.toml")
    assert again.experiment == run.experiment
    assert (
        splitsense.check(
            "radar-room", devices="radar_2", settings={"scene.samples": 300}
        ).experiment.coordinator
        == "radar_2"
    )
    assert list(Path("runs").glob("radar-room-data-*")) == [data]
