"""The coordinator's end of the link: it queues messages, exchanges them, and counts what they cost."""

from collections.abc import Mapping, Sequence

from splitsense.errors import InputError, vetting
from splitsense.protocol import messages as m
from splitsense.protocol.ledger import Account, Ledger, Purpose
from splitsense.protocol.link import Delivery, Endpoint, Frame, Link
from splitsense.seeds import generator


class Switchboard:
    def __init__(self, link: Link, devices: Sequence[str], own: Mapping[str, Endpoint], seed: int) -> None:
        """`own` holds the coordinator's own sensor, which is reached without the link and costs nothing."""
        self.link = link
        self.devices = list(devices)
        self.ledger = Ledger({name: Account() for name in devices})
        self._own = own
        self._seed = seed
        self._queue: list[Frame] = []

    def post(self, message: m.Message, to: Sequence[str], samples: Mapping[str, int] | None = None) -> None:
        """Queue a message for the next exchange. `samples` says how many its payload stands for."""
        self._queue.append(Frame(m.encode(message), tuple(to)))
        if samples and isinstance(message, m.Gradient | m.Weights):
            for name in set(to) - self._own.keys():
                traffic = self.ledger.devices[name].downlink
                traffic.codec_bits += 8 * len(message.payload)
                traffic.samples += samples.get(name, 0)

    def command(self, message: m.Message, purpose: Purpose | None = None) -> dict[str, m.Message]:
        """Send one message to all devices, for certain, and collect what they answer."""
        self.post(message, self.devices)
        return self.exchange(purpose)

    def exchange(
        self, purpose: Purpose | None, moment: object = None, samples: Mapping[str, int] | None = None
    ) -> dict[str, m.Message]:
        """Send all that is queued, and collect the replies.

        `moment` seeds the channel; without it the messages must arrive. `samples` says how many each reply
        stands for. Without a purpose, as for checkpoints, nothing is counted.
        """
        queue, self._queue = self._queue, []
        payloads, frames = {}, []
        for frame in queue:
            for name in self._own.keys() & frame.to:
                if (reply := self._own[name](frame.payload)) is not None:
                    payloads[name] = reply
            if remote := tuple(name for name in frame.to if name not in self._own):
                frames.append(Frame(frame.payload, remote))
        if frames:
            rng = None if moment is None else generator(self._seed, "link", purpose, moment)
            self.link.clock_s = self.ledger.compute_s + self.ledger.airtime_s["training"]
            delivery = self.link.exchange(frames, rng)
            payloads |= delivery.replies
            if purpose:
                self._count(purpose, frames, delivery)
        replies = {}
        for name in filter(payloads.__contains__, self.devices):
            with vetting(name):
                replies[name] = message = m.decode(payloads[name])
            if isinstance(message, m.Diverged):
                raise diverged(f"the device '{name}'")
            if (
                samples
                and purpose == "training"
                and name not in self._own
                and isinstance(message, m.Codes | m.Weights)
            ):
                traffic = self.ledger.devices[name].uplink
                traffic.codec_bits += 8 * len(message.payload)
                traffic.code_bits += 8 * len(message.payload) * isinstance(message, m.Codes)
                traffic.samples += samples[name]
        return replies

    def _count(self, purpose: Purpose, frames: Sequence[Frame], delivery: Delivery) -> None:
        # One transmitter sends the frames in turn; the devices answer at once, each on its own sub-channel.
        self.ledger.airtime_s[purpose] += sum(delivery.downlink_s) + max(
            delivery.uplink_s.values(), default=0
        )
        if purpose != "training":
            return
        for frame, seconds in zip(frames, delivery.downlink_s, strict=True):
            for traffic in (self.ledger.downlink, *(self.ledger.devices[name].downlink for name in frame.to)):
                traffic.bits += 8 * len(frame.payload)
            self.ledger.downlink.seconds += seconds
            for name in set(frame.to) - delivery.receiving_s.keys():
                self.ledger.devices[name].downlink.seconds += seconds
        for name, seconds in delivery.receiving_s.items():
            self.ledger.devices[name].downlink.seconds += seconds
        for name, size in delivery.uplink_bytes.items():
            self.ledger.devices[name].uplink.bits += 8 * size
            self.ledger.devices[name].uplink.seconds += delivery.uplink_s.get(name, 0.0)


def diverged(party: str) -> InputError:
    return InputError(
        f"The network of {party} gave non-finite values: training diverged, or a sample lies far outside "
        "the training data. Try a lower training.learning_rate."
    )
