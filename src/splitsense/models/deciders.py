"""The coordinator's network: fusion, then the head."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from splitsense.models.lean import SmoothHead
from splitsense.settings.schema import TrainingSettings

MARGIN = 4
"""What squared error asks of the right class's output, against 0 for the others."""
RIDGES = (1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 1e6)
FOLDS = 4
MOST_LINEAR = 512
"""Of a summary's values, whose first are the forecast channel's. The fit's time grows with their cube."""
OTHER_HORIZONS_SHARE = 0.93
"""Of the loss."""
INTERVAL_SHARE = 0.3
MOST_MISFIT = 0.15


def losses(outputs: Tensor, targets: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """Each sample's loss: squared error for one output, cross-entropy for several."""
    if outputs.shape[1] == 1:
        return (outputs[:, 0] - targets).square()
    return functional.cross_entropy(
        outputs, targets.long(), reduction="none", label_smoothing=label_smoothing
    )


class Decider(nn.Module):
    trust: Tensor
    """How much each device counts when predicting, from 0 to 1."""
    sharpness: Tensor
    """The factor on the head's outputs that fits the validation samples."""
    odds: Tensor | None
    """For events, what takes back the extra weight that rare classes had in training."""

    def __init__(self, fusion: nn.Module, head: nn.Module, devices: int, event_classes: int = 0) -> None:
        super().__init__()
        self.fusion = fusion
        self.head = head
        self.flip = 0.0
        """The chance that a target has been replaced by any one other class."""
        self.register_buffer("trust", torch.ones(devices))
        self.register_buffer("sharpness", torch.ones(()))
        self.register_buffer("odds", torch.zeros(event_classes) if event_classes else None)

    def forward(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.fusion(codes, present))
        return outputs

    def losses(
        self, codes: Sequence[Tensor], present: Tensor, targets: Tensor, settings: TrainingSettings
    ) -> Tensor:
        outputs = self.forward(codes, present)
        if self.flip:
            # What the flipped label is likely to be, if the outputs are right about the true one.
            chances = self.flip + (1 - outputs.shape[1] * self.flip) * outputs.softmax(1)
            return functional.nll_loss(chances.log(), targets.long(), reduction="none")
        if settings.loss == "squared" and outputs.shape[1] > 1:
            return (outputs - MARGIN * functional.one_hot(targets.long(), outputs.shape[1])).square().mean(1)
        return losses(outputs, targets, settings.label_smoothing)

    @torch.no_grad()
    def review(self, codes: Sequence[Tensor], present: Tensor, targets: Tensor) -> None:
        """Bend a straight head that cannot even fit these training samples."""
        if isinstance(self.head, SmoothHead) and not self.head.bent:
            self.head.bent |= (self(codes, present).argmax(1) != targets).float().mean() > MOST_MISFIT

    def predict(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        outputs = self._trusting(codes, present)
        return (outputs if self.odds is None else outputs + self.odds) * self.sharpness

    def _trusting(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        # The most trusted of those present counts in full, so a distrusted device still serves alone.
        weights = present * self.trust.clamp_min(1e-6)
        return self.forward(codes, weights / weights.amax(1, keepdim=True).clamp_min(1e-6))

    def bounds(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        """Samples × 2, or × 0 where there is no interval."""
        return present[:, :0]


class Forecaster(Decider):
    """A linear forecast from the coordinator's own window, fitted exactly, which the head corrects.

    The head gives the correction at each horizon, the wanted one first; then the interval's two widths.
    The share of the variance that the linear forecast leaves is also the share of it that the head replaces:
    a poor one is more work to correct than to learn anew.
    """

    linear: Tensor
    scale: Tensor
    """The size of what the linear forecast leaves."""
    reach: Tensor
    """The factor on the widths that gives the validation samples the wanted coverage."""

    def __init__(
        self,
        fusion: nn.Module,
        head: nn.Module,
        devices: int,
        own: int,
        sizes: tuple[int, int],
        coverage: float,
    ) -> None:
        """`sizes` are those of the own window's summary, and of the horizons."""
        super().__init__(fusion, head, devices)
        self.own, self.coverage = own, coverage
        if isinstance(head, SmoothHead):
            head.steepen()
        self.register_buffer("linear", torch.zeros(min(sizes[0], MOST_LINEAR) + 1, sizes[1]))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("reach", torch.ones(()))

    def fit_linear(self, summaries: Tensor, targets: Tensor) -> None:
        """Ridge regression, as strong as does best on stretches of the samples that it was not fitted to."""
        x = functional.pad(summaries[:, :MOST_LINEAR].double(), (0, 1), value=1)
        y = torch.where(targets.isnan(), targets[:, :1], targets).double()
        folds = list(zip(x.chunk(FOLDS), y.chunk(FOLDS), strict=True))
        grams, pulls = (torch.stack([fold[0].T @ fold[k] for fold in folds]) for k in (0, 1))
        # The last value and the constant go almost free, so that a series that wanders is followed.
        shrunk = functional.pad(x.new_ones(x.shape[1] - 1), (0, 1), value=1e-12)
        best, penalty = math.inf, shrunk
        for ridge in RIDGES:
            for first in (1, 1e-6 / ridge):
                tried = (len(x) * ridge * shrunk).diag()
                tried[0, 0] *= first
                weights = torch.linalg.solve(
                    grams.sum(0) - grams + tried, (pulls.sum(0) - pulls)[..., 0, None]
                )
                error = sum(
                    float((a @ w - b[:, :1]).square().sum()) for (a, b), w in zip(folds, weights, strict=True)
                )
                if error < best:
                    best, penalty = error, tried
        self.linear.copy_(torch.linalg.solve(grams.sum(0) + penalty, pulls.sum(0)))
        self.scale.fill_(min(1.0, max(1e-4, math.sqrt(best / len(x)))))

    def _base(self, codes: Sequence[Tensor], present: Tensor) -> tuple[Tensor, Tensor]:
        heard = present[:, self.own, None] > 0
        return torch.addmm(
            self.linear[-1], codes[self.own][:, :MOST_LINEAR], self.linear[:-1]
        ) * heard, torch.where(heard, self.scale, 1)

    def losses(
        self, codes: Sequence[Tensor], present: Tensor, targets: Tensor, settings: TrainingSettings
    ) -> Tensor:
        (base, scale), outputs = self._base(codes, present), self.forward(codes, present)
        known = targets.isfinite()
        errors = ((targets.nan_to_num() - base) / scale + scale * base - outputs[:, :-2]) * known
        # Surprises are what a network learns by heart, so at the other horizons large errors count for less.
        # The wanted one keeps squared error, whose minimum is the mean.
        pulls = errors.detach().clamp(-1, 1)
        pulls[:, 0] = errors.detach()[:, 0]
        horizons = errors.new_full(errors.shape[1:], OTHER_HORIZONS_SHARE / max(1, errors.shape[1] - 1))
        horizons[0] = 1 - OTHER_HORIZONS_SHARE
        # The pinball loss, whose minimum lies at the quantile that leaves half the misses on each side.
        beyond = errors[:, :1].detach() * errors.new_tensor([-1, 1]) - functional.softplus(outputs[:, -2:])
        pinball = beyond.relu() - (1 - self.coverage) / 2 * beyond
        return (pulls * (2 * errors - pulls)) @ horizons + INTERVAL_SHARE * pinball.sum(1)

    def predict(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        base, scale = self._base(codes, present)
        kept = base[:, :1] * (1 - self.sharpness * scale.square())
        return torch.addcmul(kept, scale, super().predict(codes, present)[:, :1])

    def bounds(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        outputs = self._trusting(codes, present)
        widths = (functional.softplus(outputs[:, -2:]) + 0.01) * self._base(codes, present)[1] * self.reach
        return self.predict(codes, present) + widths * widths.new_tensor([-1, 1])
