"""Studies on a real Dask scheduler and workers."""

import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from local_cluster import LocalCluster
from processes import free_address
from sample_data import pictures, records, vectors, write_pictures
from test_network import until

import splitsense
from splitsense import InputError
from splitsense.experiments import cluster as dask_side

OWN_PARTS = """
import os, signal
from torch import nn

def encoder(shape):
    return nn.Sequential(nn.Flatten(), nn.Linear(shape[1] * shape[2], 8))

def crash(state):
    if state.step == 3 and state.batch_size == 8 and "worker-" in __file__ and not os.path.exists("crashed"):
        open("crashed", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("cluster"), 2) as found:
        yield found


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_workers_need_none_of_the_callers_files_and_a_lost_ones_trial_is_redone(cluster):
    write_pictures(Path("own/data"), *pictures(45, "ab"), flat=True)
    Path("own/data/a/s001.png").write_bytes(b"broken")
    Path("own/labels.csv").write_text("id,label\n" + "".join(f"s{i:03},c{i % 3}\n" for i in range(45)))
    Path("own/cluster_parts.py").write_text(OWN_PARTS)
    Path("own/study.toml").write_text('[data]\nfolder = "data"\nlabels = "labels.csv"')
    options = {"sweep": {"training.batch_size": [4, 8]}, "repeats": 2, "steps": 6}
    options |= {"encoder": "cluster_parts:encoder", "callback": "cluster_parts:crash"}

    def hide(stage, done, total):
        # The first trial is back, so the rest can have only what was sent.
        if done == 1:
            Path("own").rename("hidden")

    there = splitsense.compare(
        "own/study.toml", cluster=cluster.address, out="there", progress=hide, **options
    )
    assert [worker.poll() for worker in cluster.workers].count(-9) == 1
    Path("hidden").rename("own")
    here = splitsense.compare("own/study.toml", jobs=1, out="here", **options)
    pd.testing.assert_frame_equal(*(found.trials.drop(columns="train_seconds") for found in (here, there)))
    ours, theirs = files("here/trials"), files("there/trials")
    assert ours.keys() == theirs.keys()
    assert {path.name for path in ours if ours[path] != theirs[path]} == {"history.csv", "metrics.json"}

    shutil.rmtree(lost := sorted(Path("there/trials").iterdir())[0])
    again = splitsense.compare("own/study.toml", cluster=cluster.address, out="there", **options)
    redone = again.trials["train_seconds"] != there.trials["train_seconds"]
    assert again.trials["folder"][redone].tolist() == [f"trials/{lost.name}"]
    [alive] = (number for number, worker in enumerate(cluster.workers) if worker.poll() is None)
    assert list(cluster.folder.glob(f"worker-{1 - alive}/*/*/splitsense-*"))
    until(lambda: not list(cluster.folder.glob(f"worker-{alive}/*/*/splitsense-*")))


@pytest.mark.parametrize(("scene", "samples"), [("radar-camera", 10), ("camera-link", 50)])
def test_a_simulation_gives_the_same_files_and_does_only_what_is_missing(cluster, scene, samples):
    here = splitsense.simulate(scene, "here", samples=samples, jobs=1)
    there = splitsense.simulate(scene, "there", samples=samples, cluster=cluster.client)
    assert files(here) == files(there)
    lost, *_, other = sorted(there.glob("*/*/*.png"))
    lost.unlink()
    stamp = other.stat().st_mtime_ns
    splitsense.simulate(scene, "there", samples=samples, cluster=cluster.address)
    assert files(here) == files(there) and other.stat().st_mtime_ns == stamp


def test_a_plan_is_the_same_as_here(cluster):
    found = records(*vectors(100, "ab", spread=3))
    np.save("view.npy", found[0].source)
    found[0] = found[0]._replace(source="view.npy")
    options = {"steps": 5, "settings": {"plan.trials": 2, "plan.widths": [4]}}
    there = splitsense.plan(found, cluster=cluster.address, out="there", **options)
    pd.testing.assert_frame_equal(there.candidates, splitsense.plan(found, jobs=1, **options).candidates)


def test_a_secret_comes_back_private_and_an_error_names_the_callers_file(cluster, data):
    found = splitsense.compare(data, "label-dp", 1, steps=3, cluster=cluster.address)
    [secret] = found.folder.rglob("label-secret")
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    Path("ids.txt").write_text("nothing")
    with pytest.raises(InputError, match=f"^{Path.cwd()}/ids.txt has no ids in common"):
        splitsense.compare(data, test_ids="ids.txt", cluster=cluster.address, out="other")


def test_an_absent_scheduler_is_named(data, monkeypatch):
    monkeypatch.setattr(dask_side, "CONNECT_S", 0.3)
    with pytest.raises(InputError, match="no Dask scheduler answers"):
        splitsense.compare(data, cluster=free_address())
