"""The coordinator: it holds the labels and the head, and runs the one training loop."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from splitsense.learning.checkpoints import Shelf, State, write_state
from splitsense.learning.control import Callback, StepPlan, StepState, consult
from splitsense.learning.objective import Objective, Values
from splitsense.learning.schemes import SCHEMES, Scheme
from splitsense.learning.session import Heard, Session
from splitsense.learning.switchboard import diverged
from splitsense.models import Shape
from splitsense.progress import Progress
from splitsense.protocol import messages as m
from splitsense.protocol.ledger import Ledger

news = logging.getLogger("splitsense.steps")
news.propagate = False
Watch = Callable[[], Mapping[str, float | None]]


class Journal(msgspec.Struct):
    """How far training has come."""

    step: int = 0
    samples: int = 0
    seconds: float = 0.0
    loss: float | None = None
    done: bool = False
    history: list[dict[str, int | float | None]] = msgspec.field(default_factory=list)


class Answers(NamedTuple):
    """Predictions for some samples from one set of devices."""

    guesses: Values
    heard: NDArray[np.bool_]
    """False where no device of the set answered, and the guess is the training labels' prior."""


def _figures(point: Mapping[str, float | None]) -> str:
    shown = {key: value for key, value in point.items() if key.startswith(("loss", "validation"))}
    return ", ".join(
        f"{key.replace('_', ' ')} {value:.4g}" for key, value in shown.items() if value is not None
    )


def stored_model(trained: State) -> tuple[Objective, dict[str, Shape]]:
    """What a trained model predicts, and the shape of each of its devices' codes."""
    shapes = msgspec.convert(trained.facts["code_shapes"], dict[str, Shape])
    return msgspec.convert(trained.facts["objective"], Objective), shapes


class Coordinator:
    def __init__(self, session: Session, shelf: Shelf, trained: State | None) -> None:
        self.session = session
        self.switchboard = session.switchboard
        self.scheme: Scheme = SCHEMES[session.experiment.training.scheme](session, trained)
        self.journal = Journal()
        self._shelf = shelf

    def train(self, callback: Callback | None, progress: Progress, watch: Watch = dict) -> None:
        """`watch` adds its own figures to each point of the history."""
        session, settings = self.session, self.session.experiment.training
        assert settings.steps and settings.batch_size and settings.evaluate_every
        batches = session.batches()

        started = time.perf_counter()
        self.scheme.start(self._shelf)
        if self._resume():
            started = time.perf_counter()
        journal, losses = self.journal, []
        while not journal.done:
            plan = (
                consult(callback, self._state(settings.steps, settings.batch_size))
                if callback
                else StepPlan()
            )
            if not plan.stop:
                session.place = journal.samples
                rows = batches.take(journal.samples, int(plan.batch_size or settings.batch_size))
                devices = [
                    name for name in self.switchboard.devices if plan.devices is None or name in plan.devices
                ]
                if (loss := self.scheme.step(journal.step, rows, devices)) is not None:
                    if not math.isfinite(loss):
                        raise diverged("the coordinator")
                    journal.loss = loss
                    losses.append(loss)
                journal.step += 1
                journal.samples += len(rows)
            journal.done = plan.stop or journal.step == settings.steps
            if journal.done or journal.step % settings.evaluate_every == 0:
                # The last gradients have no request to travel with.
                self.switchboard.exchange("training", ("flush", journal.step))
                if journal.done:
                    self.scheme.finish()
                journal.seconds += time.perf_counter() - started
                self._record(losses)
                journal.history[-1] |= watch()
                self._checkpoint()
                news.info("Step %d of %d: %s", journal.step, settings.steps, _figures(journal.history[-1]))
                started, losses = time.perf_counter(), []
            progress("Training", journal.step, settings.steps)

    def _state(self, steps: int, batch_size: int) -> StepState:
        board, journal = self.switchboard, self.journal
        return StepState(
            step=journal.step,
            steps=steps,
            batch_size=batch_size,
            devices=tuple(board.devices),
            loss=journal.loss,
            airtime_seconds=board.ledger.airtime_s["training"],
            costs=board.ledger.devices,
            channel=board.link.channel(journal.step),
            link=board.link,
        )

    def _record(self, losses: list[float]) -> None:
        roster, objective = self.session.roster, self.session.objective
        rows = np.arange(roster.training, len(roster.labels))
        _, answers = self.answer(rows, self.scheme.viewpoints(self.switchboard.devices))
        guesses, counted = self.pool(answers, rows)
        self.journal.history.append(
            {
                "step": self.journal.step,
                "samples": self.journal.samples,
                "airtime_seconds": self.switchboard.ledger.airtime_s["training"],
                "train_seconds": self.journal.seconds,
                "loss": float(np.mean(losses)) if losses else None,
                f"validation_{objective.metric}": objective.score(guesses, roster.labels[counted]),
            }
        )

    def _checkpoint(self) -> None:
        stored = self.switchboard.command(m.Checkpoint(self.journal.step))
        away = [name for name in self.switchboard.devices if name not in stored]
        facts = msgspec.to_builtins(
            {"journal": self.journal, "ledger": self.switchboard.ledger, "away": away}
        )
        tensors = self.scheme.learner.checkpoint() if self.scheme.learner else {}
        self._shelf.put(self.journal.step, State(tensors, facts))

    def _resume(self) -> bool:
        """Go back to the newest step that every party has stored, if there is one.

        A device that was away at that step takes up its own last one before it.
        """
        board = self.switchboard
        replies = board.command(m.ListCheckpoints())
        stored = {name: reply.steps if isinstance(reply, m.Stored) else [] for name, reply in replies.items()}
        for step in reversed(self._shelf.steps()):
            state = self._shelf.get(step)
            if all(step in steps or name in state.facts["away"] for name, steps in stored.items()):
                for name, steps in stored.items():
                    if earlier := [own for own in steps if own <= step]:
                        board.post(m.Restore(max(earlier)), [name])
                board.exchange(None)
                self.journal = msgspec.convert(state.facts["journal"], Journal)
                board.ledger = msgspec.convert(state.facts["ledger"], Ledger)
                if self.scheme.learner:
                    self.scheme.learner.restore(state)
                return True
        return False

    def save(self) -> list[str]:
        """Have every party store its own final weights. Returns the devices that did not answer."""
        stored = self.switchboard.command(m.Finish())
        facts = msgspec.to_builtins(
            {
                "objective": self.session.objective,
                "code_shapes": self.session.code_shapes,
                "input_shape": self.scheme.input_shape,
            }
        )
        write_state(
            self._shelf.weights, State(self.scheme.learner.weights() if self.scheme.learner else {}, facts)
        )
        return [name for name in self.switchboard.devices if name not in stored]

    def answer(self, rows: m.Rows, subsets: Sequence[Sequence[str]]) -> tuple[Values, list[Answers]]:
        """Estimates from all devices, and guesses from each subset. Each code crosses the link once."""
        session, objective = self.session, self.session.objective
        estimates = np.empty((len(rows), len(objective.prior) + len(objective.bounds)))
        answers = [Answers(np.empty(len(rows)), np.empty(len(rows), bool)) for _ in subsets]
        masks = [session.mask(subset) for subset in subsets]
        for places in session.chunks(np.arange(len(rows))):
            moment = (self.journal.step, rows[places[0]])
            everyone = session.hear(None, rows[places], self.switchboard.devices, "evaluation", moment)
            estimates[places], any_heard = self._estimate(everyone, bounds=True)
            for answer, mask in zip(answers, masks, strict=True):
                found, answer.heard[places] = (
                    (estimates[places], any_heard)
                    if mask.all()
                    else self._estimate(everyone.only(mask), bounds=False)
                )
                answer.guesses[places] = objective.guesses(found)
        if not np.isfinite(estimates).all():
            raise diverged("the coordinator")
        return estimates, answers

    def _estimate(self, heard: Heard, bounds: bool) -> tuple[Values, NDArray[np.bool_]]:
        """And whether any device was heard, for each sample."""
        objective, answered = self.session.objective, heard.present.any(1).cpu().numpy()
        prior = objective.prior + objective.bounds * bounds
        return np.where(answered[:, None], self.scheme.estimate(heard, bounds), prior), answered

    def pool(self, answers: Sequence[Answers], rows: m.Rows) -> tuple[Values, m.Rows]:
        """The guesses of these viewpoints, and the row of each. A single view counts only where it exists."""
        counted = [answer.heard | bool(self.scheme.learner) for answer in answers]
        guesses = [answer.guesses[where] for answer, where in zip(answers, counted, strict=True)]
        return np.concatenate(guesses), np.concatenate([rows[where] for where in counted])
