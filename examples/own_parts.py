"""An encoder, a codec, a link and a callback of one's own, on a small simulated set.

python examples/own_parts.py
"""

import numpy as np
from torch import nn

import splitsense


def encoder(shape):
    """Made by each device from its samples' shape. `lean` appends the layer that gives the short code."""
    return nn.Sequential(nn.Conv2d(shape[0], 16, 5, stride=4), nn.BatchNorm2d(16), nn.ReLU())


class Signs:
    """One bit a value."""

    def encode(self, values, rng):
        return np.packbits(values > 0).tobytes()

    def decode(self, payload, shape):
        bits = np.unpackbits(np.frombuffer(payload, np.uint8), count=shape[0] * shape[1])
        return bits.reshape(shape).astype(np.float32) * 2 - 1


class FadingLink(splitsense.MemoryLink):
    """`radar_1` is in a deep fade for 10 steps in every 50. The others lose 2% of their replies."""

    def channel(self, step):
        return {
            name: {"snr_db": 0 if name == "radar_1" and step % 50 < 10 else 20} for name in self.endpoints
        }

    def uplink(self, sent, rng):
        arrived, seconds = super().uplink(sent, rng)
        return {name: reply for name, reply in arrived.items() if rng.random() > 0.02}, seconds


def schedule(state):
    """Ask only devices with a good channel, and stop after 10 s of airtime."""
    good = [name for name in state.devices if state.channel[name]["snr_db"] > 10]
    return splitsense.StepPlan(devices=good, stop=state.airtime_seconds > 10)


if __name__ == "__main__":
    settings = {"codec.uplink": Signs, "model.code_length": 16, "scene.samples": 500, "coordinator": None}
    run = splitsense.run(
        "radar-room", encoder=encoder, link=FadingLink, callback=schedule, steps=200, settings=settings
    )
    bits = run.metrics["devices"]["radar_2"]["uplink_bits_per_sample"]
    print(f"{run.metrics['accuracy']:.1%} from {bits:g} bits a sample and device")
