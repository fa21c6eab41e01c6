import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sample_data import pictures, records, vectors, weights, write_pictures
from sample_series import FORECAST, blob, wave, write_frames, write_recordings

import splitsense
from splitsense import InputError, Record, Series
from splitsense.data.records import Unusable
from splitsense.data.samples import load, read, usual_form
from splitsense.data.splits import hold_out_groups, hold_out_samples
from splitsense.data.store import SampleStore
from splitsense.storage import read_table


def left_out(findings):
    return {entry.item.rpartition("/")[2]: entry.reason for entry in findings.left_out}


def test_clutter_and_file_endings_change_nothing(data):
    clean = splitsense.check(data)
    for name in (".DS_Store", "a/Thumbs.db", "a/c0/._s000.png", "__MACOSX/a/c0/s000.png", "README.md"):
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_text("x")
    (data / "a/c0/s000.png").rename(data / "a/c0/s000.PNG")
    (data / "b/c1").rename(data / "b/C1")
    (data / "b/c2/notes.txt").write_text("x")
    found = splitsense.check(data)
    assert (found.complete, found.sizes, found.devices) == (60, clean.sizes, clean.devices)
    assert list(left_out(found)) == ["notes.txt"]


def test_an_unreadable_file_is_named_and_its_sample_kept_on_the_other_device(data, caplog):
    path = data / "a/c1/s001.png"
    path.write_bytes(path.read_bytes()[:100])
    run = splitsense.run(data, steps=2)
    assert f"{path}: unreadable" in caplog.text
    assert read_table(run.folder / "left-out.csv")["item"].tolist() == [str(path)]
    assert [device["samples"] for device in run.metrics["devices"].values()] == [59, 60]


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_non_finite_values_are_named(tmp_path, value):
    for record in records(*vectors(30, "ab")):
        (folder := tmp_path / "d" / record.device / f"c{record.label}").mkdir(parents=True, exist_ok=True)
        record.source[2] = value if record[:2] == ("b", "7") else 0
        np.save(folder / f"{record.id}.npy", record.source)
    assert left_out(splitsense.check(tmp_path / "d")) == {"7.npy": "non-finite values: 1 are NaN or infinite"}


def test_pickles_and_odd_shapes_are_left_out(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([{}], object))
    extra = [Record("a", "x", tmp_path / "pickled.npy", 0), Record("a", "y", np.zeros(7), 0)]
    reasons = left_out(splitsense.check(records(*vectors(30, "a")) + extra))
    assert reasons["pickled.npy"].startswith("unreadable")
    assert reasons["sample y"] == "wrong shape: (7,), where this device's samples are (6,)"


def test_a_device_that_is_mostly_damaged_is_an_error(data):
    for path in (data / "b/c0").iterdir():
        path.write_bytes(b"")
    with pytest.raises(InputError, match=r"20 of the 60 samples of 'b'.*s000.png: unreadable"):
        splitsense.check(data)


def test_an_empty_device_is_named_and_can_be_passed_over(data):
    (data / "spare").mkdir()
    with pytest.raises(InputError, match="'spare' is empty"):
        splitsense.check(data)
    assert splitsense.check(data, devices="a,b").complete == 60


def test_no_common_ids_shows_both_kinds_of_name(data):
    for path in list((data / "b").rglob("*.png")):
        path.rename(path.with_stem(f"cam_{path.stem}"))
    with pytest.raises(InputError, match=r"no ids in common.*c0/s000.*c0/cam_s000"):
        splitsense.check(data)


def test_a_sample_filed_under_two_classes_is_left_out_everywhere(data):
    (data / "b/c0/s003.png").rename(data / "b/c1/s003.png")
    found = splitsense.check(data)
    assert sum(found.sizes.values()) == found.complete == 59
    assert {entry.reason for entry in found.left_out} == {"conflicting labels: 's003' is filed under c0, c1"}


def test_numbers_may_repeat_between_classes(data):
    for folder in data.glob("*/*"):
        for number, path in enumerate(sorted(folder.iterdir())):
            path.rename(path.with_stem(str(number)))
    for name in ("a/c0/5", "a/c1/5", "b/c1/5", "b/c2/5"):
        (data / f"{name}.png").unlink()
    found = splitsense.check(data)
    assert (sum(found.sizes.values()), found.left_out) == (59, [])


def test_two_files_for_one_id_are_not_chosen_between(data):
    shutil.copy(data / "a/c0/s003.png", data / "a/c0/s000.jpg")
    found = splitsense.check(data)
    assert sorted(left_out(found)) == ["s000.jpg", "s000.png"]
    assert found.devices["a"].lacks == ["c0/s000"]


def test_views_are_matched_by_id_whatever_their_order():
    ordered = records(*vectors(60, "ab"))
    shuffled = [ordered[index] for index in np.random.default_rng(0).permutation(120)]
    assert weights(splitsense.run(shuffled, steps=5)) == weights(splitsense.run(ordered, steps=5))


def test_a_pattern_finds_device_label_group_and_id(tmp_path):
    views, labels = pictures(24, "ab")
    for code, device in enumerate(views):
        for index, label in enumerate(labels):
            (folder := tmp_path / "d" / f"person{index % 4}" / f"c{label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(views[device][index]).save(folder / f"0{code}{index:04}_{device}.png")
    (tmp_path / "d/person0/c0/cover.png").write_bytes(b"")
    found = splitsense.check(tmp_path / "d", pattern="person{group}/{label}/*{take:4}_{device}.png")
    assert (found.complete, list(found.devices), list(found.classes)) == (24, ["a", "b"], ["c0", "c1", "c2"])
    assert found.sizes["test"] == 6
    assert not set(found.groups["test"]) & set(found.groups["train"])
    assert left_out(found) == {"cover.png": "does not fit the pattern"}


def test_a_reader_function_may_give_samples_lazily_and_is_checked_for_conflicts(tmp_path):
    def reader(folder):
        for record in records(*vectors(30, "ab")):
            yield record._replace(
                source=record.source.copy, label="odd" if record[:2] == ("b", "4") else record.label
            )

    found = splitsense.check(tmp_path, reader=reader)
    assert found.complete == 29
    assert left_out(found)["sample 4"].startswith("conflicting labels")


def test_data_beyond_the_cache_is_read_again_and_gives_the_same_model(data):
    cached, lazy = (splitsense.run(data, steps=5, settings={"data.cache_mb": size}) for size in (100, 0))
    assert weights(cached) == weights(lazy)


def test_a_store_keeps_no_more_than_its_budget():
    reads = []
    sources = {str(i): lambda i=i: reads.append(i) or np.full(4, float(i)) for i in range(10)}
    store = SampleStore("a", sources, usual_form([np.zeros(4)], 4096, None), cache_bytes=3 * 16)
    reads.clear()
    assert store.take(store.positions(["9", "1", "3"]))[:, 0].tolist() == [9, 1, 3]
    assert reads == [9, 3]


def test_grey_colour_transparent_and_deep_pictures_agree(tmp_path):
    grey = np.arange(64, dtype=np.uint8).reshape(8, 8) * 3
    paths = [tmp_path / f"{mode}.png" for mode in ("L", "RGB", "RGBA", "LA", "P")]
    for path in paths:
        Image.fromarray(grey).convert(path.stem).save(path)
    Image.fromarray(grey.astype(np.uint16) * 257).save(deep := tmp_path / "deep.png")
    form = usual_form(paths, 4096, None)
    for path in (*paths, deep):
        assert np.array_equal(load(path, form), np.dstack([grey] * 3))


def test_shrinking_a_depth_picture_does_not_blend_holes_into_distances(tmp_path):
    depth = np.full((64, 64), 3000, np.uint16)
    depth[::3, ::2] = depth[:20] = 0
    Image.fromarray(depth).save(path := tmp_path / "depth.png")
    small = load(path, usual_form([path], 256, None))
    assert small.shape == (16, 16, 1)
    assert set(small.round().ravel()) == {0, 3000}


@pytest.mark.parametrize(
    ("stored", "used"),
    [
        ((), (1,)),
        ((5,), (5,)),
        ((3, 100), (100, 3)),
        ((100, 3), (100, 3)),
        ((20, 30), (20, 30, 1)),
        ((2, 20, 30), (20, 30, 2)),
        ((20, 30, 2), (20, 30, 2)),
        ((2, 4, 20, 30), (20, 30, 8)),
        ((128, 512), (32, 128, 1)),
    ],
)
def test_an_arrays_channel_axis_is_found(stored, used):
    assert load(np.ones(stored), usual_form([np.ones(stored)], 4096, None)).shape == used


@pytest.mark.parametrize("flat", [True, False])
def test_scrambling_the_test_labels_changes_no_prediction(tmp_path, flat):
    views, labels = pictures(60, "ab")
    test, outcomes = range(0, 60, 4), []
    for scramble in (False, True):
        labels = labels.copy()
        if scramble:
            labels[test] = np.random.default_rng(0).integers(0, 4, len(test))
        folder = write_pictures(tmp_path / f"data{scramble}", views, labels, flat)
        (folder / "labels.csv").write_text(
            "id,label\n" + "".join(f"s{i:03},c{c}\n" for i, c in enumerate(labels))
        )
        (folder / "test.txt").write_text("".join(f"s{i:03}\n" for i in test))
        run = splitsense.run(
            folder, labels=folder / "labels.csv" if flat else None, test_ids=folder / "test.txt", steps=30
        )
        table = read_table(run.folder / "predictions.csv")
        outcomes.append((sorted(table.assign(id=table["id"].str[-4:]).values.tolist()), weights(run)))
    assert outcomes[0] == outcomes[1]
    assert run.metrics["accuracy"] < 0.7
    assert run.metrics["recall"]["c3"] == 0


def test_test_samples_do_not_touch_the_scaling_or_the_weights():
    views, labels = vectors(60, "ab")
    groups = np.arange(60) // 20
    options = {"groups": groups, "steps": 5, "settings": {"split.test_groups": [2]}}
    before = weights(splitsense.fit(views, labels, **options))
    views["a"][40:] += 1000
    assert weights(splitsense.fit(views, labels, **options)) == before


@given(st.lists(st.integers(1, 30), min_size=1, max_size=12), st.floats(0.05, 0.6), st.integers(0, 99))
def test_a_split_keeps_each_class_in_training_and_each_group_whole(sizes, share, seed):
    kinds = {f"{kind}/{number}": str(kind) for kind, size in enumerate(sizes) for number in range(size)}
    ids = list(kinds)
    held = hold_out_samples(ids, share, kinds, seed)
    assert held == hold_out_samples(ids[::-1], share, kinds, seed)
    assert {kinds[sample] for sample in set(ids) - held} == set(kinds.values())
    assert min(sizes) < 3 or abs(len(held) - share * len(ids)) <= 1
    held = hold_out_groups(ids, share, kinds, seed)
    assert not {kinds[sample] for sample in held} & {kinds[sample] for sample in set(ids) - held}
    assert len(held) < len(ids)
    assert bool(held) == (len(sizes) > 1)


def test_arrays_of_unequal_length_are_explained():
    with pytest.raises(InputError, match="device 'a' has 5, device 'b' has 4"):
        splitsense.fit({"a": np.zeros((5, 2)), "b": np.zeros((4, 2))}, [0, 1, 0, 1, 0])


def test_a_picture_of_32_bits_does_not_wrap_round():
    Image.fromarray(np.array([[70_000, 1], [2, 3]], np.int32)).save("deep.tif")
    with pytest.raises(Unusable, match="0 to 65,535"):
        read("deep.tif")


def test_classes_on_one_side_of_the_split_are_named_and_an_unseen_one_counts_as_wrong(tmp_path):
    views, labels = vectors(60, "a", spread=0.1)
    tested = [*np.flatnonzero(labels == 2), *np.flatnonzero(labels == 1)[:5]]
    (tmp_path / "ids.txt").write_text("\n".join(map(str, tested)))
    metrics = splitsense.run(records(views, labels), test_ids="ids.txt", steps=60, out="run").metrics
    assert metrics["accuracy"] == pytest.approx(5 / 25)
    assert {"Classes only in the test part count as wrong: 2.", "Classes with no test sample: 0."} <= set(
        metrics["notes"]
    )


def test_the_unit_of_depths_changes_no_prediction(tmp_path):
    times = np.arange(300) / 10
    frames, power = blob(wave(times).clip(-1, 1)), Series(times, wave(times - 0.5))
    frames[:, :2] = 0
    predicted = []
    for per_mm in (1, 5):
        write_frames(tmp_path / f"{per_mm}/a/r", times, frames * np.uint16(per_mm))
        data = write_recordings(tmp_path / str(per_mm), {"b": power})
        run = splitsense.run(data, **FORECAST, steps=5, out=f"run{per_mm}")
        predicted.append(read_table(run.folder / "predictions.csv")["prediction"].astype(float))
    np.testing.assert_allclose(*predicted, atol=0.02)
