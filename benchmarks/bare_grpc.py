"""VFL-A-EWA over gRPC with mutual TLS, as a researcher would write it: one call each way."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import torch
from torch import nn
from torch.nn import functional

BATCH = 32
OPTIONS = [("grpc.enable_http_proxy", 0)]


def _read(folder):
    return [(folder / name).read_bytes() for name in ("authority.pem", "private.key", "certificate.pem")]


def _tensor(payload):
    return torch.from_numpy(np.frombuffer(payload, np.float32).reshape(BATCH, -1).copy())


def device(keys, address, samples):
    """It serves, so it needs the certificate that may."""
    torch.set_num_threads(1)
    views, pending = torch.randn(samples, 3, 42, 42), []
    layers = nn.Conv2d(3, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)
    encoder = nn.Sequential(*layers, nn.Flatten())
    optimizer = torch.optim.SGD(encoder.parameters(), 0.01)

    def forward(rows, _):
        pending.append(encoder(views[np.frombuffer(rows, np.int64).copy()]))
        return pending[0].detach().numpy().tobytes()

    def backward(gradient, _):
        optimizer.zero_grad()
        pending.pop().backward(_tensor(gradient))
        optimizer.step()
        return b""

    authority, key, certificate = _read(keys / "coordinator")
    methods = {f.__name__: grpc.unary_unary_rpc_method_handler(f) for f in (forward, backward)}
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("Device", methods)])
    server.add_secure_port(address, grpc.ssl_server_credentials([(key, certificate)], authority, True))
    server.start()
    server.wait_for_termination()


def step_seconds(keys, addresses, samples, steps):
    """The median, with all devices called at once."""
    channels = [
        grpc.secure_channel(at, grpc.ssl_channel_credentials(*_read(keys)), OPTIONS) for at in addresses
    ]
    forwards, backwards = (
        [c.unary_unary(f"/Device/{way}") for c in channels] for way in ("forward", "backward")
    )
    head = nn.Sequential(nn.Linear(784, 120), nn.ReLU(), nn.Linear(120, 60), nn.ReLU(), nn.Linear(60, 5))
    optimizer, labels, times = torch.optim.SGD(head.parameters(), 0.01), torch.randint(5, (samples,)), []
    for _ in range(steps):
        times.append(time.perf_counter())
        rows = torch.randint(samples, (BATCH,))
        calls = [call.future(rows.numpy().tobytes(), wait_for_ready=True) for call in forwards]
        codes = torch.stack([_tensor(call.result()) for call in calls]).requires_grad_()
        optimizer.zero_grad()
        functional.cross_entropy(head(codes.mean(0)), labels[rows]).backward()
        optimizer.step()
        for call in [call.future(g.numpy().tobytes()) for call, g in zip(backwards, codes.grad, strict=True)]:
            call.result()
    return float(np.median(np.diff(times)))
