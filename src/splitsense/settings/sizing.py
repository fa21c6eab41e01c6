"""Settings that follow from how much data there is."""

import math

from splitsense.settings.files import update, values_of
from splitsense.settings.recipes import Values
from splitsense.settings.schema import Experiment, Task

CODE_LENGTH = 8
CURVE_POINTS = 20
FEW_SAMPLES = 1000
MANY_WINDOWS = 100_000
SHORT_RUN = 300
"""Fewer steps leave no time to recover from overshooting."""


def sized(experiment: Experiment, samples: int, task: Task, summarised: bool = False) -> Values:
    """Values for whatever the experiment leaves open, given this many training samples.

    `summarised` says that every device learns on a fixed summary, which takes fewer and larger steps.
    """
    if experiment.model.encoder == "components" and experiment.model.code_length is None:
        experiment = update(experiment, free := _for_components(experiment, samples))
        return free | sized(experiment, samples, task)
    if summarised and experiment.training.schedule == "one-cycle":
        experiment = update(experiment, lean := _for_summaries(experiment, samples, task))
        return lean | sized(experiment, samples, task)
    model, training, classes = experiment.model, experiment.training, task in ("classification", "events")
    if training.steps:
        steps = training.steps
    elif training.schedule == "one-cycle":
        # More data needs more steps but fewer passes: 1,200 steps for 500 samples, and never under two.
        steps = int(round(max(300, 1200 * (samples / 500) ** 0.21, 2 * samples / 128), -2))
    else:
        steps = max(2000, math.ceil(20 * samples / (training.batch_size or 32)))
    batch_size = training.batch_size or (32 if steps < 1500 else 64 if steps < 3500 else 128)
    chosen: Values = {
        "data.task": task,
        "training.steps": steps,
        "training.batch_size": batch_size,
        "training.evaluate_every": training.evaluate_every
        or min(500, max(10, math.ceil(steps / CURVE_POINTS))),
    }
    rate, momentum = (0.004, 0.8) if steps < SHORT_RUN else (0.006, 0.9)
    if training.learning_rate is None:
        # A full cycle would shake off most of what an earlier run learned.
        chosen["training.learning_rate"] = 0.002 if experiment.start_from else rate
    if training.loss is None:
        chosen["training.loss"] = "entropy"
    if training.momentum is None:
        chosen["training.momentum"] = momentum
    if training.settle is None:
        # A batch's own statistics blur each code, which guards classes against overfitting but limits values.
        chosen["training.settle"] = 0.0 if classes else 0.5
    if training.augment is None:
        # Variation pays only once samples come round again; before that it just slows learning.
        passes = steps * batch_size / samples
        # Noise on the inputs draws predicted values towards their mean, so regression gets half.
        most = 1.0 if classes else 0.5
        chosen["training.augment"] = round(min(most, max(0.0, (passes - 2) / 16)), 2)
    if model.network is None:
        chosen["model.code_length"] = CODE_LENGTH if model.code_length is None else model.code_length
        chosen["model.width"] = model.width or (16 if samples < 100_000 else 24)
        if model.tolerant is None:
            chosen["model.tolerant"] = task == "classification" and samples < FEW_SAMPLES
        if model.detail is None:
            enough = MANY_WINDOWS if experiment.windowed else FEW_SAMPLES
            chosen["model.detail"] = round(min(1.0, samples / enough) ** 2, 1)
    return chosen


def _for_summaries(experiment: Experiment, samples: int, task: Task) -> Values:
    usual: Values = {"model.head": "smooth", "training.batch_size": 128, "training.learning_rate": 0.01}
    if task == "forecast":
        steps = 500 * (samples / 2500) ** 0.4
        usual |= {"training.learning_rate": 0.03, "training.silence_share": 0.4}
        usual |= {"training.batch_size": 192, "model.width": 12}
    else:
        steps = 600 * (samples / 100) ** 0.3
        if samples < FEW_SAMPLES and not experiment.private:
            usual |= {"training.batch_size": 48, "training.loss": "squared", "training.silence_share": 0.2}
    usual["training.steps"] = 50 * round(max(300, steps, 2 * samples / 128) / 50)
    if experiment.start_from:
        del usual["training.learning_rate"]
    # Such small networks lose more by sharing their work out than they gain.
    return _where_open(experiment, usual | {"threads": 1})


def _for_components(experiment: Experiment, samples: int) -> Values:
    usual: Values = {"training.batch_size": 128, "training.learning_rate": 0.01}
    usual["training.steps"] = int(round(max(600, 1200 * (samples / 500) ** 0.5), -2))
    if not experiment.windowed:
        return _where_open(experiment, usual | {"model.code_length": 42, "model.head": "noisy"})
    # A window's summary has few values, and their precision counts: as many bits, in fewer values.
    finer: Values = {"codec.uplink": "int8"} if experiment.codec.uplink == "int3" else {}
    return finer | _where_open(experiment, usual | {"model.code_length": 16, "model.head": "smooth"})


def _where_open(experiment: Experiment, usual: Values) -> Values:
    given = values_of(experiment)
    return {key: value for key, value in usual.items() if given[key] is None}
