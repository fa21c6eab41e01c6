"""Two network namespaces, 10.0.0.1 and 10.0.0.2, joined by a wire that delays and loses IP packets.

It is relayed here through TUN devices, because not every kernel has netem.
"""

import fcntl
import os
import random
import select
import struct
import subprocess
import threading
import time
from collections import deque

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


def _ip(command):
    subprocess.run(["ip", *command.split()], check=True)


class Wire:
    def __init__(self, spaces, delay_s, loss):
        self.spaces, self.delay_s, self.loss = spaces, delay_s, loss
        self._ends, self._open = [], True
        self._relay = threading.Thread(target=self._carry)

    def __enter__(self):
        for number, space in enumerate(self.spaces, 1):
            name = f"sps{os.getpid()}x{number}"
            self._ends.append(os.open("/dev/net/tun", os.O_RDWR))
            fcntl.ioctl(
                self._ends[-1], _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TUN_WITHOUT_HEADER)
            )
            _ip(f"netns add {space}")
            _ip(f"link set {name} netns {space}")
            _ip(f"-n {space} address add 10.0.0.{number}/24 dev {name}")
            _ip(f"-n {space} link set {name} up")
        self._relay.start()
        return self

    def _carry(self):
        rng, underway = random.Random(0), deque()
        while self._open:
            for end in select.select(self._ends, [], [], 0.002)[0]:
                packet = os.read(end, 65_536)
                if rng.random() >= self.loss:
                    underway.append(
                        (time.monotonic() + self.delay_s, self._ends[end == self._ends[0]], packet)
                    )
            while underway and underway[0][0] <= time.monotonic():
                os.write(*underway.popleft()[1:])

    def __exit__(self, *error):
        self._open = False
        self._relay.join()
        for end, space in zip(self._ends, self.spaces, strict=True):
            os.close(end)
            _ip(f"netns delete {space}")
