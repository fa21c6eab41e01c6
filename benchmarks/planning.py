"""The cost model, `plan` and a sweep on Dask, on three-radar with links of 200, 2 and 20 kbit/s.

python benchmarks/planning.py THREE_RADAR_FOLDER [model] [unequal] [exhaustive] [cluster]
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from local_cluster import LocalCluster
from measuring import timed_command

import splitsense

RATES_BPS = {"radar_1": 200_000, "radar_2": 2_000, "radar_3": 20_000}
ALIKE = ((8, 4), (8, 2), (4, 2), (2, 2), (1, 2))
"""Code lengths and bits: the ladder that the plan chooses from, too."""
SEEDS = 2


def experiment(data, scratch):
    lines = [f"data.folder = '{data}'", f"split.test_ids = '{data / 'test-ids.txt'}'"]
    lines += [f"devices.{name}.rate_bps = {rate}" for name, rate in RATES_BPS.items()]
    (path := scratch / "links.toml").write_text("\n".join(lines))
    return path


def model(source, scratch):
    """What `estimate` says, against the run that follows."""
    unequal = {"devices.radar_1.width": 4, "devices.radar_2.code_length": 2, "devices.radar_3.link": "ble"}
    cases = {
        "lean": {},
        "lean, unequal": {"settings": unequal},
        "vfl-a-cat, two splits": {"recipe": "vfl-a-cat", "settings": {"devices.radar_2.split": "B"}},
        "lean over ISAC": {
            "settings": {
                f"devices.{name}.{key}": value
                for name in RATES_BPS
                for key, value in (("link", "isac"), ("rate_bps", None))
            }
        },
    }
    for number, (name, options) in enumerate(cases.items()):
        foreseen = splitsense.estimate(source, steps=500, **options)
        counted = splitsense.run(source, steps=500, out=scratch / f"model-{number}", **options).metrics
        bits = [
            [device[f"{way}link_bits"] for device in found["devices"].values() for way in ("up", "down")]
            for found in (foreseen, counted)
        ]
        airtime = foreseen["airtime_seconds"] / counted["airtime_seconds"] - 1
        wall_s = foreseen["step_seconds_here"], counted["train_seconds"] / counted["steps"]
        print(
            f"{name}: bits {'exact' if bits[0] == bits[1] else bits}, airtime {airtime:+.2%}, a step here "
            f"{1000 * wall_s[0]:.1f} ms against {1000 * wall_s[1]:.1f} ms ({wall_s[0] / wall_s[1] - 1:+.0%})"
        )


def alike(source, scratch):
    """The trials of lean with the same code on all radars."""
    tables = []
    for length, bits in ALIKE:
        options = {"codec": f"int{bits}", "settings": {"model.code_length": length}}
        found = splitsense.compare(source, repeats=SEEDS, out=scratch / f"alike-{length}-{bits}", **options)
        tables.append(found.trials.assign(code=f"{length} × int{bits}"))
    return pd.concat(tables)


def unequal(source, scratch):
    """The plan is given half the airtime of the most accurate setting that treats the radars alike."""
    means = alike(source, scratch).groupby("code", sort=False)[["accuracy", "airtime_seconds"]].mean()
    print(means, flush=True)
    best, most_s = means.sort_values(["accuracy", "airtime_seconds"], ascending=[False, True]).iloc[0]
    seconds, _ = timed_command(
        "plan", source, "--keep=all", f"--airtime={most_s / 2}", "--out", scratch / "plan"
    )
    trials = splitsense.compare(
        scratch / "plan/experiment.toml", repeats=SEEDS, out=scratch / "planned"
    ).trials
    accuracy, airtime = trials[["accuracy", "airtime_seconds"]].mean()
    table = pd.read_csv(scratch / "plan/candidates.csv")
    print(
        f"plan, in {seconds:.0f} s and {len(table)} short runs:",
        *table[table["chosen"]].filter(like="devices").iloc[0],
        sep="\n  ",
    )
    print(f"{accuracy:.2%} ({100 * (accuracy - best):+.2f} points)")
    print(f"{airtime:,.0f} s of airtime ({airtime / most_s:.2f} times)")


def exhaustive(source, scratch, lengths=(1, 2, 8), most_s=3000):
    """Every combination of three code lengths that fits, trained in full and judged on the test itself."""
    space = {"model.width": 8, "plan.widths": [8], "plan.bits": [4], "plan.code_lengths": lengths}
    plan = splitsense.plan(source, keep="all", airtime_s=most_s, settings=space, out=scratch / "small-plan")
    keys = [f"devices.{name}.code_length" for name in RATES_BPS]
    # With 8 values on the slowest link, training takes 5,000 s or more.
    sweep = dict(zip(keys, (lengths, lengths[:2], lengths), strict=True))
    trials = splitsense.compare(source, repeats=1, sweep=sweep, settings=space, out=scratch / "every").trials
    fitting = trials[trials["airtime_seconds"] <= most_s].set_index(keys)["accuracy"]
    chosen = tuple(plan.settings[key] for key in keys)
    print(f"{len(fitting)} of {len(lengths) ** 3} fit, from {fitting.min():.2%} to {fitting.max():.2%}")
    print(f"the best is {tuple(map(int, fitting.idxmax()))}; the plan's {chosen} has {fitting[chosen]:.2%}")


def cluster(source, scratch):
    """Two fresh workers either way. The cluster's time includes sending them the 45,000 files."""
    words = "compare", source, "--sweep=codec=int2,int4", "--repeats=4", "--steps=600", "--out"
    local_s, _ = timed_command(*words, scratch / "local", "--jobs=2")
    with LocalCluster(scratch / "dask", 2) as dask:
        cluster_s, _ = timed_command(*words, scratch / "cluster", "--cluster", dask.address)

        def kill(stage, done, total):
            if done == total // 2:
                time.sleep(3)
                dask.workers[0].kill()
                dask.add_worker()

        options = {"repeats": 4, "steps": 600, "cluster": dask.address, "progress": kill}
        splitsense.compare(source, sweep={"codec": ["int2", "int4"]}, out=scratch / "killed", **options)
    here, *others = (
        pd.read_csv(scratch / name / "trials.csv").drop(columns="train_seconds")
        for name in ("local", "cluster", "killed")
    )
    print(f"8 trials: {local_s:.0f} s here, {cluster_s:.0f} s on Dask ({cluster_s / local_s - 1:+.1%})")
    print("the same table: {}; with a worker killed and replaced: {}".format(*map(here.equals, others)))


if __name__ == "__main__":
    benchmarks = {part.__name__: part for part in (model, unequal, exhaustive, cluster)}
    with TemporaryDirectory() as folder:
        for name in sys.argv[2:] or benchmarks:
            print(f"# {name}", flush=True)
            benchmarks[name](experiment(Path(sys.argv[1]).resolve(), Path(folder)), Path(folder))
