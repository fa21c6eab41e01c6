"""From an experiment's settings, room or recorded power to the links between the parties."""

import itertools
from collections.abc import Mapping
from functools import partial

import numpy as np

from splitsense.data.store import Store
from splitsense.errors import InputError, some, suggest
from splitsense.experiments.job import Job
from splitsense.links.air import AirLink
from splitsense.links.isac import IsacLink
from splitsense.links.memory import MemoryLink
from splitsense.links.mixed import MixedLink
from splitsense.links.mmwave import Fades, MmWaveLink
from splitsense.protocol.link import Endpoint, Link
from splitsense.radio.channel import trace
from splitsense.radio.modem import Path, waveform_samples
from splitsense.seeds import generator
from splitsense.settings.hardware import AIR, PRESETS, LinkSettings
from splitsense.settings.parts import Factory
from splitsense.settings.radar import Radar
from splitsense.settings.schema import Experiment

MAX_WAVEFORM_SAMPLES = 8192


def connect(job: Job, stores: Mapping[str, Store], endpoints: Mapping[str, Endpoint]) -> Link:
    """Each device's link. Devices that have the same share one."""
    experiment = job.experiment
    built_in: dict[str, Factory] = dict.fromkeys(("memory", *PRESETS), MemoryLink)
    built_in["isac"] = partial(isac_link, experiment)
    built_in["mmwave"] = partial(mmwave_link, experiment, stores)
    built_in[AIR] = partial(air_link, experiment)

    def make(names: list[str]) -> Link:
        settings = experiment.on(names[0] if names else None, experiment.link)
        factory = job.stand_in or job.parts.find("link.kind", settings.kind, built_in)
        link: Link = factory({name: endpoints[name] for name in names}, settings)
        return link

    groups: dict[str, list[str]] = {}
    for name in endpoints:
        own = experiment.on(name, experiment.link)
        # These two mix their devices' signals, and look up each device's settings themselves.
        groups.setdefault(own.kind if own.kind in ("isac", AIR) else own.model_dump_json(), []).append(name)
    if job.stand_in or len(groups) < 2:
        return make(list(endpoints))
    return MixedLink({name: link for names in groups.values() for link in [make(names)] for name in names})


def air_link(experiment: Experiment, endpoints: Mapping[str, Endpoint], settings: LinkSettings) -> AirLink:
    own = {name: experiment.on(name, experiment.link) for name in endpoints}
    return AirLink(endpoints, settings, own, experiment.seed)


def isac_link(experiment: Experiment, endpoints: Mapping[str, Endpoint], settings: LinkSettings) -> IsacLink:
    scene, radars = experiment.scene, experiment.placed()
    if unplaced := [name for name in (*endpoints, experiment.coordinator) if name and name not in radars]:
        raise InputError(
            f"The ISAC link needs to know where {some(unplaced)} stand: set radars.{unplaced[0]}.position."
        )
    ceiling = (scene.room_m[0] / 2, 0.0, scene.room_m[2])
    hub = radars.get(experiment.coordinator or "") or Radar(
        **experiment.radar.model_dump(), position=settings.position or ceiling
    )
    _require_apart({name: radars[name] for name in endpoints}, settings)

    def path(name: str, sender: Radar, receiver: Radar, given_dbm: float | None) -> Path:
        # The walls are the same both ways.
        rng = generator(scene.room_seed, "channel", name)
        rays = trace(radars[name].position, hub.position, scene.bounds, sender.wavelength_m, rng)
        power_dbm = sender.power_dbm if given_dbm is None else given_dbm
        return Path(rays, sender, power_dbm + 2 * settings.gain_db, receiver.noise_dbm_per_hz)

    shared = experiment.link
    uplinks = {
        name: path(name, radars[name], hub, experiment.on(name, shared).power_dbm) for name in endpoints
    }
    downlinks = {name: path(name, hub, radars[name], shared.power_dbm) for name in endpoints}
    return IsacLink(endpoints, settings, uplinks, downlinks)


def _require_apart(radars: Mapping[str, Radar], settings: LinkSettings) -> None:
    by_carrier = sorted(radars.items(), key=lambda item: item[1].carrier_hz)
    for (lower, below), (upper, above) in itertools.pairwise(by_carrier):
        if above.carrier_hz < (end_hz := below.carrier_hz + below.sweep_hz) - 1:
            raise InputError(
                f"The ISAC link needs a sub-channel for each radar, but {upper} starts at "
                f"{above.carrier_hz:.10g} Hz and {lower} sweeps up to {end_hz:.10g} Hz. Move a carrier, or "
                "set link.kind = 'memory'."
            )
    if settings.level == "waveform" and radars:
        samples = waveform_samples(list(radars.values()))
        if samples > MAX_WAVEFORM_SAMPLES or len({radar.chirp_s for radar in radars.values()}) > 1:
            raise InputError(
                f"link.level = 'waveform' needs chirps of one length and at most {MAX_WAVEFORM_SAMPLES:,} "
                f"samples a chirp across all sub-channels; these need {samples:,}."
            )


def mmwave_link(
    experiment: Experiment,
    stores: Mapping[str, Store],
    endpoints: Mapping[str, Endpoint],
    settings: LinkSettings,
) -> MmWaveLink:
    """The faded devices' links follow the forecast series, in dB, below its median."""
    from splitsense.data.cutting import Target
    from splitsense.data.timeline import window_stores

    target = Target.of(experiment.windows, window_stores(stores))
    if settings.faded and not experiment.windows.forecast:
        raise InputError(
            "Setting link.faded: the fades are those of the forecast series, so it needs --forecast."
        )
    for name in settings.faded if not experiment.data.devices and not experiment.scene.kind else ():
        if name not in stores:
            raise InputError(f"Setting link.faded: there is no device '{name}'. {suggest(name, stores)}")
    fades = {}
    if target and settings.faded:
        levels = np.concatenate([target.readings(name)[1] for name in target.store.checksums])
        if len(levels := levels[~np.isnan(levels)]):
            fades = dict.fromkeys(
                settings.faded, Fades(levels - np.median(levels), target.store.timing.interval_s)
            )
    return MmWaveLink(endpoints, settings, fades)
