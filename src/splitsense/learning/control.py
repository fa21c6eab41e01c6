"""What a per-step callback sees and may decide."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from splitsense.errors import InputError, suggest
from splitsense.protocol.ledger import Account
from splitsense.protocol.link import Link
from splitsense.settings.schema import MAX_BATCH


@dataclass(frozen=True)
class StepState:
    step: int
    """The step about to be taken, from 0."""
    steps: int
    batch_size: int
    devices: Sequence[str]
    loss: float | None
    """Of the last step that had one."""
    airtime_seconds: float
    costs: Mapping[str, Account]
    channel: Mapping[str, Mapping[str, float]]
    link: Link


@dataclass(frozen=True)
class StepPlan:
    """The callback's decision for one step. What it leaves out stays as the experiment says."""

    batch_size: int | None = None
    devices: Sequence[str] | None = None
    stop: bool = False
    """End training before this step, and go on to the test."""


Callback = Callable[[StepState], StepPlan | None]


def consult(callback: Callback, state: StepState) -> StepPlan:
    plan = callback(state) or StepPlan()
    where = f"The callback, at step {state.step},"
    if not isinstance(plan, StepPlan):
        raise InputError(f"{where} returned {plan!r}; it must return a StepPlan or None.")
    if plan.batch_size is not None and plan.batch_size not in range(1, MAX_BATCH + 1):
        raise InputError(f"{where} chose a batch size of {plan.batch_size}; it must be 1 to {MAX_BATCH:,}.")
    for name in plan.devices or ():
        if name not in state.devices:
            raise InputError(f"{where} chose '{name}', which is no device. {suggest(name, state.devices)}")
    return plan
