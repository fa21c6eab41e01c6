"""Decoders that rebuild a device's inputs from its codes. All arrays are samples x values."""

import numpy as np
import torch
from torch import Tensor, nn

from splitsense.protocol.codecs import Matrix

COMPONENTS = 64
HIDDEN = 128
STEPS = 600
BATCH = 128
CHECK_EVERY = 20


def rebuild(codes: Matrix, inputs: Matrix, new_codes: Matrix) -> dict[str, Matrix]:
    """The inputs behind `new_codes`, by each decoder. A missing input value is NaN."""
    known, new, wanted = map(torch.from_numpy, (codes, new_codes, inputs))
    centre = known.mean(0)
    spread = float((known - centre).square().mean().sqrt()) or 1.0
    known, new = (known - centre) / spread, (new - centre) / spread
    mean = wanted.nanmean(0).nan_to_num()
    wanted = (wanted - mean).nan_to_num()

    left, sizes, right = torch.linalg.svd(known, full_matrices=False)
    projected = left.T @ wanted
    gains = _ridge_gains(sizes, projected, wanted)
    linear = mean + (new @ right.T * gains) @ projected
    missed = wanted - (left * sizes * gains) @ projected
    axes = (
        right[:COMPONENTS].T * len(known) ** 0.5 / sizes[:COMPONENTS].square().mean().sqrt().clamp_min(1e-6)
    )
    return {
        "linear": linear.numpy(),
        "trained": (linear + _learned(known @ axes, missed, new @ axes)).numpy(),
    }


def _ridge_gains(sizes: Tensor, projected: Tensor, wanted: Tensor) -> Tensor:
    """s / (s² + penalty) for each singular value s, with the penalty of generalised cross-validation."""
    count, powers = len(wanted), sizes.double().square()
    penalties = count * torch.logspace(-4, 4, 17, dtype=torch.float64)
    kept = powers / (powers + penalties[:, None])
    explained = (2 * kept - kept.square()) @ projected.square().sum(1).double()
    # Without a floor, rounding would favour a decoder that has as many weights as samples.
    errors = (wanted.square().sum(1).double().sum() * (1 + 1e-5) - explained).clamp_min(0)
    penalty = penalties[(errors / (count - 1 - kept.sum(1)).square()).argmin()]
    return (sizes / (powers + penalty)).float()


def _learned(codes: Tensor, missed: Tensor, new_codes: Tensor) -> Tensor:
    """What a small network adds to the linear decoder. Samples set aside choose the step that counts."""
    _, _, axes = torch.svd_lowrank(missed, min(COMPONENTS, *missed.shape))
    spread = float((missed @ axes).square().mean().sqrt()) or 1.0
    wanted, last = missed @ axes / spread, nn.Linear(HIDDEN, axes.shape[1])
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    network = nn.Sequential(
        nn.Linear(codes.shape[1], HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU(), last
    )
    # Beyond the codes that it has seen, a network's guesses are wild.
    new_codes = new_codes.clamp(codes.amin(0), codes.amax(0))
    optimizer = torch.optim.Adam(network.parameters(), 3e-3, fused=True)
    aside, rest = torch.randperm(len(codes)).tensor_split([1 + len(codes) // 6])
    lowest, best = float("inf"), torch.zeros(len(new_codes), axes.shape[1])
    for step in range(STEPS + 1):
        if step % CHECK_EVERY == 0:
            with torch.no_grad():
                if (error := float((network(codes[aside]) - wanted[aside]).square().mean())) < lowest:
                    lowest, best = error, network(new_codes)
        batch = rest[torch.randperm(len(rest))[:BATCH]]
        optimizer.zero_grad()
        (network(codes[batch]) - wanted[batch]).square().mean().backward()
        optimizer.step()
    return spread * best @ axes.T


def explained(rebuilt: Matrix, inputs: Matrix) -> float | None:
    """R² over the values that were read: 0 for the mean sample, 1 for a copy. None if nothing varies."""
    mean = torch.from_numpy(inputs).double().nanmean(0).numpy()
    variation = float(np.nansum((inputs - mean) ** 2))
    return 1 - float(np.nansum((inputs - rebuilt) ** 2, dtype=np.float64)) / variation if variation else None
