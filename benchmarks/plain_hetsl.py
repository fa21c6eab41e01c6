"""The published HetSLAgg as a researcher would write it: one process, no messages, data in memory."""

import time

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

WIDTH, SIDE, STEPS, BATCH, AHEAD = 16, 20, 1800, 64, 5


def load(folder, recording):
    """The power, and each camera's frames scaled down, with holes left out of the mean."""
    views = [torch.tensor(pd.read_csv(folder / "rf" / f"{recording}.csv")["power_dbm"].to_numpy(np.float32))]
    for camera in ("camera_a", "camera_b"):
        paths = sorted((folder / camera / recording).glob("*.png"), key=lambda path: float(path.stem))
        frames = torch.from_numpy(np.array([np.asarray(Image.open(path)) for path in paths], np.float32))
        sums, shares = (functional.adaptive_avg_pool2d(x, SIDE) for x in (frames, (frames > 0).float()))
        views.append(sums / shares)
    return views


class Camera(nn.Module):
    def __init__(self):
        super().__init__()
        self.pictures = nn.Sequential(
            *(nn.Conv2d(1, WIDTH, 3, padding=1), nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True)),
            *(nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True)),
            nn.AvgPool2d(4),
        )
        self.gates = nn.Conv2d(WIDTH + WIDTH // 4, WIDTH, 3, padding=1)

    def forward(self, clips):
        pooled = self.pictures(clips.reshape(-1, 1, SIDE, SIDE)).unflatten(0, clips.shape[:2])
        state = cell = torch.zeros_like(pooled[:, 0, : WIDTH // 4])
        states = []
        for frame in pooled.unbind(1):
            admit, keep, new, emit = self.gates(torch.cat([frame, state], 1)).chunk(4, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * new.tanh()
            states.append(state := emit.sigmoid() * cell.tanh())
        return torch.stack(states, 1).flatten(2)


class HetSLAgg(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.power = Camera(), Camera(), nn.LSTM(1, 32, batch_first=True)
        self.head = nn.Sequential(nn.Linear(WIDTH * (SIDE // 4) ** 2 + 32, 96), nn.ReLU(), nn.Linear(96, 1))
        self.mixup = torch.stack([torch.linspace(1, 0, 4), torch.linspace(0, 1, 4)], 1)

    def forward(self, views, ends):
        power, fast, slow = views
        two, four = ends[:, None] + torch.arange(-1, 1), 3 * ends[:, None] + torch.arange(-3, 1)
        fused = (self.a(fast[four]) + self.mixup @ self.b(slow[two])) / 2
        return self.head(torch.cat([fused.flatten(1), self.power(power[two, None])[0][:, -1]], 1))[:, 0]


def train(folder, seed):
    """The seconds that training took, and the test RMSE in dB after each sixth of it."""
    training, test = load(folder, "walk"), load(folder, "test")
    scales = [(view.nanmean(), view[view.isfinite()].std()) for view in training]
    training, test = (
        [
            ((view - mean) / deviation).nan_to_num()
            for view, (mean, deviation) in zip(views, scales, strict=True)
        ]
        for views in (training, test)
    )
    torch.manual_seed(seed)
    network = HetSLAgg().to(memory_format=torch.channels_last)
    optimizer, seconds, errors = torch.optim.Adam(network.parameters(), 1e-3), 0.0, []
    epochs = (1 + torch.randperm(len(training[0]) - AHEAD - 1) for _ in range(STEPS))
    batches = (ends for order in epochs for ends in order.split(BATCH))
    for step, ends in zip(range(1, STEPS + 1), batches, strict=False):
        started = time.perf_counter()
        optimizer.zero_grad()
        functional.mse_loss(network.train()(training, ends), training[0][ends + AHEAD]).backward()
        optimizer.step()
        seconds += time.perf_counter() - started
        if step % (STEPS // 6) == 0:
            with torch.no_grad():
                chunks = torch.arange(1, len(test[0]) - AHEAD).split(BATCH)
                misses = torch.cat([network.eval()(test, ends) - test[0][ends + AHEAD] for ends in chunks])
            errors.append(float(misses.square().mean().sqrt() * scales[0][1]))
    return seconds, errors
