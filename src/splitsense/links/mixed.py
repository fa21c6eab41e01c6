"""Several links side by side, each for some of the devices."""

from collections.abc import Mapping, Sequence

import numpy as np

from splitsense.protocol.link import Delivery, Frame, Link


class MixedLink:
    """A broadcast goes out on all links at once, and lasts as long as on the slowest."""

    def __init__(self, links: Mapping[str, Link]) -> None:
        self.links = links
        """Each device's. Devices may share one."""
        self._distinct = list({id(link): link for link in links.values()}.values())
        self.clock_s = 0.0

    def channel(self, step: int) -> Mapping[str, Mapping[str, float]]:
        return {name: found for link in self._distinct for name, found in link.channel(step).items()}

    def exchange(self, frames: Sequence[Frame], rng: np.random.Generator | None) -> Delivery:
        whole = Delivery(downlink_s=[0.0] * len(frames))
        for link in self._distinct:
            own = {
                index: Frame(frame.payload, to)
                for index, frame in enumerate(frames)
                if (to := tuple(name for name in frame.to if self.links[name] is link))
            }
            if not own:
                continue
            link.clock_s = self.clock_s
            part = link.exchange(list(own.values()), rng)
            for (index, frame), seconds in zip(own.items(), part.downlink_s, strict=True):
                whole.downlink_s[index] = max(whole.downlink_s[index], seconds)
                whole.receiving_s.update(
                    {name: whole.receiving_s.get(name, 0) + seconds for name in frame.to}
                )
            whole.replies.update(part.replies)
            whole.uplink_s.update(part.uplink_s)
            whole.uplink_bytes.update(part.uplink_bytes)
        return whole


def link_of(link: Link, device: str) -> Link:
    """The link that serves this device."""
    own: Link = getattr(link, "links", {}).get(device, link)
    return own
