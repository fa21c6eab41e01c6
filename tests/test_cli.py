import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hatchling.builders.wheel import WheelBuilder
from sample_data import records, vectors, weights

import splitsense
from splitsense import InputError


def test_run_then_predict(data, command):
    Path("test.txt").write_text("c0/s000\nc1/s001\nc2/s002\n")
    done = command("run", data, "--steps", 40, "--test-ids", "test.txt", "--coordinator", "b", "--out", "run")
    assert "Test accuracy 100.00% on 3 samples" in done.stdout
    written = {str(path.relative_to("run")) for path in Path("run").rglob("*.*")}
    assert written >= {
        "report.html",
        "experiment.toml",
        "history.csv",
        "predictions.csv",
        "plots/confusion.pdf",
    }
    assert written >= {f"weights/{party}.safetensors" for party in ("coordinator", "devices/a", "devices/b")}
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert (metrics["recipe"], metrics["steps"], metrics["rmse"], metrics["without"]) == (
        "lean",
        40,
        None,
        {"a": 1, "b": 1},
    )

    assert command("predict", "run", data, "--devices", "a", "--out", "p.csv").returncode == 0
    table = pd.read_csv("p.csv")
    assert list(table) == ["id", "prediction", "p_c0", "p_c1", "p_c2"]
    assert (table["id"].str[:2] == table["prediction"]).all()


def test_check_shows_what_was_matched_and_left_out(data, command):
    (data / "a/c0/s000.png").write_text("not a picture")
    shown = command("check", data).stdout
    assert "60 samples for classification; 59 of them are on every device" in shown
    assert "a lacks c0/s000" in shown
    assert "Left out, unreadable: 1\n  data/a/c0/s000.png" in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "nowhere"], "nowhere does not exist"),
        (["run", "data", "--set", "training.stepz=4"], "Did you mean 'training.steps'"),
        (["run", "data", "--devices", "a,bb"], "Did you mean 'b'"),
        (["run", "data", "--labels", "none.csv"], "none.csv cannot be read"),
        (["run", "data", "--recipe", "on-device"], "ed-1 to ed-2"),
        (["predict", "data", "data", "--out", "p.csv"], "not the folder of a finished run"),
        (["compare", "data", "--recipes", "lean,hfeel"], "Did you mean 'h-feel'"),
        (["compare", "data", "--sweep", "model.widht=1,2"], "Did you mean 'model.width'"),
        (["check", "data", "--set", "devices.a.link=lorra"], "devices.a.link: 'lorra' is not known"),
        (["run", "data", "--set", "codec.uplink=json:Hlaf"], "cannot be imported"),
        (["compare", "data", "--jobs", "0"], "--jobs must be at least 1"),
        (["plan", "data", "--latency", "-1"], "plan.latency_s = -1"),
        (["plan", "data", "--keep", "aa"], "Did you mean 'a'"),
        (["audit", "data"], "not the folder of a finished run"),
        (["export", "data"], "not the folder of a finished run"),
        (["report", "data"], "not the folder of a finished run"),
        (["reproduce", "radr"], "Did you mean 'radar'"),
        (["simulate", "data", "--out", "s"], "describes no scene"),
        (["spectrogram", "none.bin", "--out", "s.png"], "none.bin"),
        (["coordinator", "--keys", "none", "--listen", "127.0.0.1:7700", "--out", "r"], "none"),
        (["device", "data/a", "--keys", "none", "--connect", "127.0.0.1:7700", "--out", "s"], "none"),
    ],
)
def test_bad_input_exits_with_2_and_one_line_before_pytorch_loads(data, words, message):
    script = "import sys; sys.modules['torch'] = None; from splitsense.cli.commands import main; main()"
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert done.returncode == 2
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_compare_runs_in_parallel_and_then_only_what_is_missing(data, command):
    words = ["compare", data, "--recipes", "lean,on-device", "--steps", 12, "--jobs", 2, "--set", "threads=1"]
    assert command(*words, "--repeats", 2, "--out", "c").returncode == 0
    trials = pd.read_csv("c/trials.csv")
    assert trials[["recipe", "seed"]].values.tolist() == [
        [r, s] for r in ("lean", "ed-1", "ed-2") for s in (0, 1)
    ]
    assert trials["devices.a.uplink_bits_per_sample"].tolist()[:4] == [32, 32, 0, 0]
    assert weights(splitsense.load("c/trials/lean-seed1")) == weights(splitsense.run(data, steps=12, seed=1))

    more = splitsense.compare(data, ["lean"], 3, steps=12, jobs=1, out="c").trials
    assert more["train_seconds"].tolist()[:2] == pytest.approx(trials["train_seconds"].tolist()[:2], rel=1e-9)
    with pytest.raises(InputError, match=r"finished trial with training\.steps = 12"):
        splitsense.compare(data, ["lean"], 1, steps=13, jobs=1, out="c")


def test_compare_can_test_on_each_group_in_turn():
    groups = ["x"] * 10 + ["y"] * 20 + ["z"] * 30
    source = records(*vectors(60, "ab"), groups)
    trials = splitsense.compare(source, "lean", 1, each_group=True, steps=3, jobs=1).trials
    assert trials[["group", "test_samples"]].values.tolist() == [["x", 10], ["y", 20], ["z", 30]]


def test_a_run_loads_neither_pytorchs_compiler_nor_sympy(data):
    script = "import sys, splitsense; splitsense.run('data', steps=2)\n"
    script += "print({'torch._dynamo', 'sympy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_the_wheel_holds_every_file_of_the_package():
    root = Path(__file__).parent.parent
    packed = {Path(file.path) for file in WheelBuilder(str(root)).recurse_included_files()}
    assert packed == {path for path in root.glob("src/**/*.*") if "__pycache__" not in path.parts}
