"""Writes what this release stores, for `test_stored.py` to open in every later one.

PYTHONPATH=tests:benchmarks python tests/stored/make.py tests/stored/VERSION.tar.xz
"""

import shutil
import sys
import tarfile
from contextlib import chdir, suppress
from pathlib import Path

from processes import Site
from sample_data import pictures, write_pictures
from sample_series import FORECAST, follower

import splitsense

ROOT = Path("/tmp/stored")
SMALL = {"model.width": 2, "threads": 1}
RUNS = {
    "lean": {"settings": SMALL | {"devices.a.code_length": 2, "devices.b.link": "ble"}},
    "vfl-a-cat": {"recipe": "vfl-a-cat", "settings": {"data.picture_size": (16, 16), "devices.b.split": "B"}},
    "label-free": {
        "recipe": "label-free",
        "settings": {"model.code_length": 4, "training.learning_rate": 0.01},
    },
    "forecast": {"settings": SMALL, **FORECAST},
}


def interrupt(stage, done, total):
    if (stage, done) == ("Training", 15):
        raise KeyboardInterrupt


def write():
    data = write_pictures(Path("pictures"), *pictures(18, "ab"))
    for name, (times, values, _) in follower(20).items():
        Path("series", name).mkdir(parents=True)
        rows = "".join(f"{time:g},{value:.3f}\n" for time, value in zip(times, values, strict=True))
        Path("series", name, "day.csv").write_text(f"time,value\n{rows}")
    for name, options in RUNS.items():
        source = "series" if name == "forecast" else data
        splitsense.run(source, steps=20, out=name, **options).predict(source, out=f"{name}.csv")
    with suppress(KeyboardInterrupt):
        splitsense.run(data, steps=20, out="interrupted", progress=interrupt, **RUNS["lean"])
    splitsense.compare(data, repeats=1, steps=2, out="comparison", settings=SMALL)
    splitsense.simulate("radar-room", "room", samples=5)
    Path("site").mkdir()
    site = Site(ROOT / "site", ROOT / data, "ab")
    site.start_all(steps=20, settings=SMALL)
    assert [site.finish(name) for name in site.running] == [0, 0, 0]


def without_pages(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    drawn = Path(member.name).suffix in (".html", ".pdf", ".log") or Path(member.name).match("room/*.png")
    return None if drawn else member


if __name__ == "__main__":
    ROOT.mkdir()
    with chdir(ROOT):
        write()
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        archive.add(ROOT, ".", filter=without_pages)
    shutil.rmtree(ROOT)
