"""The published VFL-A-EWA as a researcher would write it: one process, no messages, data in memory."""

import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional


def load(folder):
    """Standardised training and test views (devices x samples x 3 x 42 x 42), each with their labels."""
    devices = sorted(path for path in Path(folder).iterdir() if path.is_dir())
    names = sorted(path.relative_to(devices[0]) for path in devices[0].glob("*/*.jpg"))
    listed = set(Path(folder, "test-ids.txt").read_text().split())
    test = torch.tensor([name.with_suffix("").as_posix() in listed for name in names])
    labels = torch.tensor([int(name.parent.name) - 1 for name in names])
    pixels = np.array([[np.asarray(Image.open(device / name)) for name in names] for device in devices])
    views = torch.from_numpy(pixels).permute(0, 1, 4, 2, 3).contiguous().float()
    deviation, mean = torch.std_mean(views[:, ~test], dim=(1, 3, 4), keepdim=True)
    views.sub_(mean).div_(deviation)
    return (views[:, ~test], labels[~test]), (views[:, test], labels[test])


class PlainLoop:
    def __init__(self, views, labels, seed, tuned=False):
        """`tuned` adds what profiling suggests: channels last, pooling before ReLU, a fused optimiser."""
        torch.manual_seed(seed)

        def block(inputs, outputs):
            after = [nn.MaxPool2d(2), nn.ReLU()]
            return [nn.Conv2d(inputs, outputs, 5), *(after if tuned else after[::-1])]

        self.encoders = nn.ModuleList(nn.Sequential(*block(3, 6), *block(6, 16), nn.Flatten()) for _ in views)
        self.head = nn.Sequential(
            nn.Linear(784, 120), nn.ReLU(), nn.Linear(120, 60), nn.ReLU(), nn.Linear(60, 5)
        )
        if tuned:
            self.encoders.to(memory_format=torch.channels_last)
            views = [view.contiguous(memory_format=torch.channels_last) for view in views]
        parameters = [*self.encoders.parameters(), *self.head.parameters()]
        self.optimizer = torch.optim.SGD(parameters, lr=0.01, fused=tuned or None)
        self.views, self.labels, self.batches = views, labels, []

    def outputs(self, views):
        return self.head(
            torch.stack([net(view) for net, view in zip(self.encoders, views, strict=True)]).mean(0)
        )

    def train(self, steps):
        """Returns the seconds taken."""
        started = time.perf_counter()
        for _ in range(steps):
            self.batches = self.batches or list(torch.randperm(len(self.labels)).split(32))
            rows = self.batches.pop()
            self.optimizer.zero_grad()
            outputs = self.outputs([view.index_select(0, rows) for view in self.views])
            functional.cross_entropy(outputs, self.labels[rows]).backward()
            self.optimizer.step()
        return time.perf_counter() - started

    @torch.no_grad()
    def accuracy(self, views, labels):
        guesses = torch.cat([self.outputs(part).argmax(1) for part in views.split(250, dim=1)])
        return (guesses == labels).float().mean().item()
