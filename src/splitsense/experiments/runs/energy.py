"""Each party's energy in joules, from counted operations, weight reads, transmission and sensing."""

from splitsense.data.samples import Form
from splitsense.models.sizes import Size
from splitsense.protocol.ledger import Account, Ledger
from splitsense.protocol.messages import Ready
from splitsense.radio.noise import watts
from splitsense.settings.hardware import EnergySettings
from splitsense.settings.schema import Experiment

Energy = dict[str, dict[str, float | None]]
READS_A_STEP = 3
"""Of each weight: forwards, backwards, and to update it."""


def of_device(
    experiment: Experiment, name: str, ready: Ready, account: Account, steps: int, form: Form, samples: int
) -> Energy:
    power_w, sensing = _transmit_w(experiment, name), _sensing_j(experiment, name, form)
    costs = experiment.on(name, experiment.energy)
    uplink, reads = account.uplink, READS_A_STEP * steps * ready.parameters
    # Only codes are sent to predict, not the weights that some schemes send in training.
    sending_s = uplink.seconds * uplink.code_bits / max(uplink.codec_bits, 1) / max(uplink.samples, 1)
    return {
        "prediction": _parts(costs, ready.operations, ready.parameters, power_w * sending_s, sensing),
        "training": _parts(
            costs,
            ready.training_operations * account.samples,
            reads,
            power_w * uplink.seconds,
            None if sensing is None else sensing * samples,
        ),
    }


def of_coordinator(experiment: Experiment, size: Size, ledger: Ledger, steps: int) -> Energy:
    costs = experiment.on(experiment.coordinator, experiment.energy)
    sending = _transmit_w(experiment, experiment.coordinator) * ledger.downlink.seconds
    operations, reads = size.training_operations * ledger.head_samples, READS_A_STEP * steps * size.parameters
    return {
        "prediction": _parts(costs, size.operations, size.parameters, 0.0, 0.0),
        "training": _parts(costs, operations, reads, sending, 0.0),
    }


def _parts(
    costs: EnergySettings, operations: int, reads: int, transmission: float, sensing: float | None
) -> dict[str, float | None]:
    parts = {
        "operations_j": 1e-12 * operations * (costs.add_pj + costs.multiply_pj),
        "weight_reads_j": 1e-12 * reads * costs.read_pj,
        "transmission_j": transmission,
        "sensing_j": sensing,
    }
    return parts | {"total_j": sum(filter(None, parts.values()))}


def _transmit_w(experiment: Experiment, name: str | None) -> float:
    link = experiment.on(name, experiment.link)
    if link.kind == "isac":
        return watts(link.sending_dbm(experiment.placed().get(name or "", experiment.radar).power_dbm))
    return watts(link.sending_dbm())


def _sensing_j(experiment: Experiment, name: str, form: Form) -> float | None:
    """For one sample, if the sensor's power and the sample's length are known."""
    own, scene = experiment.on(name, experiment.energy), experiment.scene
    power_w = own.sensing_w
    if power_w is None and scene.kind and name in experiment.cameras:
        power_w = experiment.cameras[name].power_w
    elif power_w is None and scene.kind and name in experiment.radars:
        power_w = watts(experiment.placed()[name].power_dbm)
    # Windows overlap, so each is charged only for what is new in it.
    usual_s = scene.duration_s if scene.kind else form.timing.step_s * form.shape[0] if form.timing else None
    seconds = own.sample_s or experiment.windows.stride_s or usual_s
    return None if power_w is None or not seconds else power_w * seconds
