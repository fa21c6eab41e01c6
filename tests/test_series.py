"""Series as people save them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitsense.data.records import Series, Unusable
from splitsense.data.series import from_arrays, read_csv

CLEAN = "time,power,angle\n0,-29.5,1\n0.25,-30.25,2\n0.5,,3\n0.75,1234.5,4\n"
TIMES = [0, 250_000, 500_000, 750_000]
VALUES = {"power": [-29.5, -30.25, np.nan, 1234.5], "angle": [1, 2, 3, 4]}
EPOCH = 1_773_576_000_000_000
"""2026-03-15 12:00 UTC."""


def read(tmp_path, text, unit_s=None):
    (tmp_path / "r.csv").write_bytes(text.encode())
    return read_csv(tmp_path / "r.csv", unit_s)


def stamped(name, stamps):
    rows = zip(stamps, CLEAN.splitlines()[1:], strict=True)
    return f"{name},power,angle\n" + "".join(f"{stamp},{row.partition(',')[2]}\n" for stamp, row in rows)


def rows(*order):
    lines = CLEAN.splitlines()
    return "\n".join([lines[0], *(lines[index] for index in order)])


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",,", ",nan,").replace(",", "  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals": CLEAN.upper(),
    "title": "Power over time\nLogged at a time, by a logger\n\n" + CLEAN,
    "units row": CLEAN.replace("angle\n", "angle\ns,dBm,deg\n"),
    "total": CLEAN + "Total,1174.75,10\n",
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header again": CLEAN.replace("\n0.5,", "\ntime,power,angle\n0.5,"),
    "remark": CLEAN.replace("\n0.5,", "\n# moved it\n0.5,"),
    "row numbers": ",time,power,angle\n" + "".join(f"{k},{r}\n" for k, r in enumerate(CLEAN.split()[1:])),
    "notes": "".join(
        f"{row},{note}\n" for row, note in zip(CLEAN.split(), ("note", "a", "", "b", ""), strict=True)
    ),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "minus sign": CLEAN.replace("-", "−"),
    "named gaps": CLEAN.replace(",,", ",#N/A,"),
    "infinite": CLEAN.replace(",,", ",-inf,"),
    "backwards": rows(4, 3, 2, 1),
    "shuffled, with copies": rows(3, 1, 1, 4, 2, 3),
    "milliseconds": stamped("Time (ms)", [0, 250, 500, 750]),
    "timestamp": stamped("timestamp_us", TIMES),
    "unit in a row": stamped("time", [0, 250, 500, 750]).replace("angle\n", "angle\nms,dBm,deg\n"),
    "a second time": "".join(f"{row},{k or 'timestamp'}\n" for k, row in enumerate(CLEAN.split())),
    "cut off": CLEAN + "0",
    "time of day": stamped("time", ["00:00:00", "00:00:00.25", "00:00:00.5", "00:00:00.750"]),
}
FRACTIONS = (".00", ".25", ".50", ".75")
DATED = {
    "iso": [f"2026-03-15T12:00:00{part}Z" for part in FRACTIONS],
    "zone": [f"2026-03-15 13:00:00{part}+01:00" for part in FRACTIONS],
    "day first": [f"15/03/2026 12:00:00{part}" for part in FRACTIONS],
    "month first": [f"3/15/2026 12:00:00{part} PM" for part in FRACTIONS],
    "dots": [f'"15.03.2026 12:00:00{part.replace(".", ",")}"' for part in FRACTIONS],
    "month's name": [f"15 Mar 2026 12:00:00{part}" for part in FRACTIONS],
    "javascript": [f"Sun Mar 15 2026 13:00:00{part} GMT+0100 (CET)" for part in FRACTIONS],
    "epoch seconds": [(EPOCH + time) / 1e6 for time in TIMES],
    "epoch milliseconds": [(EPOCH + time) // 1000 for time in TIMES],
    "epoch nanoseconds": [(EPOCH + time) * 1000 for time in TIMES],
}


def assert_clean(stream, origin=0):
    assert (stream.times - origin).tolist() == TIMES
    found = dict(zip(map(str.lower, stream.columns), stream.values.T, strict=True))
    np.testing.assert_equal(found, {name: np.array(values) for name, values in VALUES.items()})


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    assert_clean(read(tmp_path, text))


@pytest.mark.parametrize("stamps", DATED.values(), ids=DATED)
def test_dates_in_any_spelling_are_the_same_moments(tmp_path, stamps):
    assert_clean(read(tmp_path, stamped("time", stamps)), EPOCH)


def test_date_and_time_may_be_two_columns(tmp_path):
    assert_clean(read(tmp_path, stamped("Date,Time", [f"2026-03-15,12:00:00{p}" for p in FRACTIONS])), EPOCH)


def test_a_time_of_day_runs_on_past_midnight(tmp_path):
    stream = read(tmp_path, stamped("time", ["23:59:59.5", "23:59:59.75", "00:00:00", "00:00:00.25"]))
    assert_clean(stream, 86_399_500_000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("time", "when"), "a column called time"),
        (CLEAN.replace("angle", "POWER"), "different names"),
        (CLEAN.replace("-30.25", "-30.2x"), "line 3 has '-30.2x' for power"),
        (CLEAN.replace("0.25,", "soon,"), "line 3 has no time"),
        (CLEAN.replace("0.25,", ","), "line 3 has no time"),
        (CLEAN.replace("0.25,", "#DIV/0!,"), "line 3 has no time"),
        (CLEAN.replace(".", ","), "line 2 has more cells|Expected"),
        ("time;power\n0;1,234\n1;2,500\n", "decimals or thousands"),
        (stamped("time", [f"01/02/2026 12:00:0{k}" for k in range(4)]), "day or the month"),
        (stamped("time", [f"26-01-3{k // 2} 12:00:0{k}" for k in range(4)]), "year first or last"),
        (stamped("time", [20260131115955 + k for k in range(4)]), "looks like a date"),
        ("time,sensor,value\n0,heat,20\n0,air,1013\n1,heat,21\n1,air,1012\n", "its own column"),
        (stamped("time", [46096.5 + k / 86400 for k in range(4)]), "count of days"),
        (CLEAN.replace("\n0,", "\nn/a,"), "line 2 has no time"),
        ("time,x,y\n0,(29.5),1\n1,(30),2\n2,4,3\n", "line 2 has '.29.5.' for x"),
        ("time,power\n", "holds no numbers"),
        ("time,note\n0,a\n1,b\n", "no column of numbers"),
        ("time,x\n" + "".join(f"{k % 100 + k / 1000},{k}\n" for k in range(200)), "goes back"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, text, cause):
    with pytest.raises(Unusable, match=cause):
        read(tmp_path, text)


def test_different_readings_with_one_stamp_follow_it_evenly(tmp_path):
    stream = read(tmp_path, "time,x\n0,1\n0,2\n1,3\n1,4\n1,5\n1,6\n2,7\n")
    assert (stream.times / 1e6).tolist() == [0, 0.5, 1, 1.25, 1.5, 1.75, 2]
    assert stream.values.ravel().tolist() == [1, 2, 3, 4, 5, 6, 7]


def test_coarse_stamps_keep_equal_readings_and_their_order(tmp_path):
    stream = read(tmp_path, "time,x\n1,4\n1,3\n1,3\n0,1\n0,2\n0,1\n")
    assert stream.values.ravel().tolist() == [1, 2, 1, 3, 3, 4]


def test_one_column_settles_the_decimal_sign_for_all(tmp_path):
    assert read(tmp_path, "time;x;z;n\n0,01;-0,045;9,807;1.250\n").values.tolist() == [[-0.045, 9.807, 1250]]


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=20, unique=True), st.randoms())
def test_order_and_copies_of_rows_change_nothing(stamps, random):
    times = np.array(sorted(stamps))
    mixed = random.sample([*times, *times[::3]], len(times) + len(times[::3]))
    stream = from_arrays(Series(np.array(mixed) / 1e6, np.sin(mixed)), None)
    assert stream.times.tolist() == times.tolist()
    assert stream.values.ravel().tolist() == np.sin(times).tolist()


def test_dates_from_python_are_read():
    times = pd.date_range("2026-03-15 12:00", periods=4, freq="250ms")
    assert (from_arrays(Series(times, np.arange(4)), None).times - EPOCH).tolist() == TIMES
