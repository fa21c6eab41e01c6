"""Choosing held-out samples. A choice depends on the seed and the ids, never on the order of files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from splitsense.seeds import derive


def hold_out_samples(ids: Sequence[str], share: float, strata: Mapping[str, str], *seed: object) -> set[str]:
    """About `share` of the ids, and of each stratum, which always keeps at least one sample."""
    members: dict[str, list[str]] = defaultdict(list)
    for sample in ids:
        members[strata.get(sample, "")].append(sample)
    held: set[str] = set()
    owed = 0.0
    for _, samples in sorted(members.items()):
        # What rounding takes from one stratum goes to the next, so that many small ones still add up.
        owed += share * len(samples)
        count = max(0, min(round(owed), len(samples) - 1))
        owed -= count
        held.update(sorted(samples, key=lambda sample: derive(0, *seed, sample))[:count])
    return held


def hold_out_groups(ids: Sequence[str], share: float, groups: Mapping[str, str], *seed: object) -> set[str]:
    """Whole groups that come to about `share` of the ids: at least one group, and never all."""
    members: dict[str, list[str]] = defaultdict(list)
    for sample in ids:
        members[groups[sample]].append(sample)
    held: set[str] = set()
    wanted = share * len(ids)
    for group in sorted(members, key=lambda group: derive(0, *seed, group))[:-1]:
        if not held or len(held) + len(members[group]) / 2 <= wanted:
            held.update(members[group])
    return held
