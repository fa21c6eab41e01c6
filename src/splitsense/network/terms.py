"""What both ends of a connection agree on."""

import re

from splitsense.errors import InputError

PROTOCOL = 1
SERVICE, METHOD = "splitsense.Coordinator", "Join"
MAX_MESSAGE_BYTES = 64 << 20
PING_MS = 10_000
DEAD_MS = 30_000
"""gRPC answers pings outside Python, so a device that is only slow never counts as dead."""

OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", PING_MS),
    ("grpc.keepalive_timeout_ms", DEAD_MS),
    ("grpc.http2.ping_timeout_ms", DEAD_MS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    # A server hangs up on a client that pings more often than this, by default once in five minutes.
    ("grpc.http2.min_ping_interval_without_data_ms", PING_MS // 2),
    ("grpc.enable_http_proxy", 0),
    ("grpc.so_reuseport", 0),
)


def address(text: str, option: str) -> str:
    match = re.fullmatch(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):(\d{1,5})", text.strip())
    if not match or not 0 < int(match[2]) < 65_536:
        raise InputError(f"{option} {text}: give HOST:PORT, such as 192.168.1.5:7700.")
    return match[0]
