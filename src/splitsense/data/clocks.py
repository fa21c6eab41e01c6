"""Whether the devices' clocks can be taken to agree."""

from collections.abc import Mapping

import numpy as np

from splitsense.data.stamps import SECOND
from splitsense.data.windows import WindowStore
from splitsense.errors import InputError, some
from splitsense.settings.windows import Clock

LONGER = 5
"""Whole-number stamps that span so many times more than another device's are probably not seconds."""


def require_one_clock(stores: Mapping[str, WindowStore], clocks: Mapping[str, Clock]) -> None:
    """Refuse a device whose recordings all seem to be stamped in another unit, or from another zero."""
    spans = {
        name: {recording: store.stream(recording)[0][[0, -1]] / SECOND for recording in store.checksums}
        for name, store in stores.items()
    }
    for name, own in spans.items():
        pairs = [
            (recording, own[recording], found[recording])
            for other, found in spans.items()
            if other != name
            for recording in sorted(own.keys() & found.keys())
        ]
        if not pairs:
            continue
        recording = pairs[0][0]
        told = some(
            (
                f"{n} from {s[recording][0]:.14g} to {s[recording][1]:.14g}"
                for n, s in spans.items()
                if recording in s
            ),
            6,
        )
        whole = (
            not (stores[name].stream(recording)[0] % SECOND).any() and not clocks.get(name, Clock()).unit_s
        )
        if whole and all(np.ptp(mine) > LONGER * np.ptp(theirs) for _, mine, theirs in pairs):
            raise InputError(
                f"The stamps of '{name}' do not look like seconds: in '{recording}' they run {told}. Set "
                f"clocks.{name}.unit_s: 0.001 for milliseconds, one over the rate for frame numbers, or 1."
            )
        if all(mine[0] > theirs[1] or mine[1] < theirs[0] for _, mine, theirs in pairs):
            raise InputError(
                f"'{name}' shares no time with the others: in '{recording}' the seconds run {told}. "
                "If a clock is ahead, set clocks.NAME.offset_s to that many seconds."
            )
