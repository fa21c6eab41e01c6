"""Forecast one 5G modem's received power from three, while someone walks past.

    python examples/immerse.py IMMERSE_FOLDER

The immerse set (Haferkamp et al. 2024, CC BY 4.0) keeps each modem's powers on one line of
`<track>/<run>/UE_<letter>/5G_prx_rsrp.csv`. It states no rate, so a "second" here is one reading.
"""

import sys
from pathlib import Path

import numpy as np

import splitsense

OPTIONS = {"forecast": "UE_B", "look_back": 999, "horizon": 500, "stride": 20}
TEST = {"split.test_groups": [str(run) for run in range(0, 90, 4)]}


def read(folder):
    for path in sorted(Path(folder).glob("pedestrian_track*/*/UE_*/5G_prx_rsrp.csv")):
        track, run, modem, _ = path.parts[-4:]
        power = np.loadtxt(path, delimiter=",")
        series = splitsense.Series(np.arange(len(power)), power, ["power_dbm"])
        yield splitsense.Record(modem, f"{track}/{run}", series, group=run)


if __name__ == "__main__":
    run = splitsense.run(sys.argv[1], reader=read, settings=TEST, **OPTIONS)
    figures = run.metrics
    print(f"RMSE {figures['rmse']:.3f} dB")
    print(f"Last value {figures['last_value_baseline']:.3f} dB, mean {figures['baseline']:.3f} dB")
    print(f"Report: {run.folder / 'report.html'}")
