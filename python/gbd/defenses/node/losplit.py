"""LoSplit (NeurIPS 2025): poisoned labels are learned first, so early losses tell them from the others."""

import math
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from gbd.archive import State
from gbd.defenses.node.unlearning import train_against
from gbd.methods.defense import Defense
from gbd.methods.signal import Signal
from gbd.methods.view import View
from gbd.models import build
from gbd.training import Fit, Stepper

_REVERSE_SCALE = math.log(1e10)
_MIXTURE_ROUNDS = 100


class LoSplit(Defense):
    """Find the labels that are learned first, and train the victim to forget them."""

    name = "losplit"
    task = "node"
    finds = "hosts"

    epochs: int = Field(default=15, ge=2)
    """Epochs in which the losses are watched."""
    lr: float = Field(default=0.01, gt=0)
    """The learning rate in those epochs."""
    relabel: float = Field(default=0.5, ge=0, le=1)
    """The weight of a suspect's random label. The rest goes to forgetting its own."""
    forget: Literal["probability", "none"] = "probability"
    """Lower a suspect's probability of the target class or, as the authors' code does, leave it."""

    def learn(self, view: View) -> State:
        data, supervised = view.data, view.split.train
        labels, network = data.y[supervised], build("gcn", data, view.seed)
        stepper, batch = Stepper(network, self.lr, 5e-4, view.seed), network.plan(data).batch(supervised)
        scores = torch.full((len(data),), -torch.inf, device=data.device)
        widest = -1.0
        for _ in range(self.epochs - 1):
            stepper.step(batch, labels, loss=lambda logits: reverse_losses(logits, labels).mean())
            losses = reverse_losses(stepper.logits(batch), labels)
            target = _most_varied(losses.cpu(), labels.cpu())  # a GPU's bincount sums in any order
            threshold, gap = two_clusters(losses[labels == target].cpu())
            if gap > widest:
                scores[supervised] = torch.where(labels == target, -losses, -2 * _REVERSE_SCALE)
                widest, flags = gap, scores >= -threshold
        return {"scores": scores, "flags": flags}

    def review(self, state: State, view: View) -> list[Signal]:
        return [Signal("label that is learned early", state["scores"], state["flags"], cut=False)]

    def train(self, state: State, view: View, model: Any, **settings: Any) -> Fit:
        generator, classes = torch.Generator().manual_seed(view.seed), view.data.num_classes

        def loss(logits: Tensor, ids: Tensor, epoch: int) -> Tensor:
            labels, suspect = (each.to(ids.device)[ids] for each in (view.data.y, state["flags"]))
            shift = torch.randint(1, max(classes, 2), ids.shape, generator=generator).to(ids.device)
            losses = cross_entropy(logits, (labels + suspect * shift) % classes, reduction="none")
            forgetting = _chance(logits, labels) * (self.forget == "probability")
            return torch.where(
                suspect, self.relabel * losses + (1 - self.relabel) * forgetting, losses
            ).mean()

        return train_against(loss, view, model, **settings)


def reverse_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """The reverse cross-entropy of each node."""
    return _REVERSE_SCALE * (1 - _chance(logits, labels))


def two_clusters(values: Tensor) -> tuple[float, float]:
    """The threshold between the two components of a Gaussian mixture, and the gap between their means.

    If one is empty, the threshold lies below every loss.
    """
    values = values.double()
    values_range = values.max() - values.min()
    if values_range == 0:
        return -1.0, 0.0
    scaled = (values - values.mean()) / values.std()
    # The start is the exact 2-means split. Scikit-learn's mixture takes longer to import than this to run.
    ordered, sizes = scaled.sort().values, torch.arange(1, len(values))
    low = scaled <= ordered[(ordered.cumsum(0)[:-1].square() / (sizes * (len(values) - sizes))).argmax()]
    shares, before = torch.stack([low, ~low]).double(), -math.inf
    for _ in range(_MIXTURE_ROUNDS):
        counts = shares.sum(1, keepdim=True) + 1e-15
        gaps = (scaled - (shares * scaled).sum(1, keepdim=True) / counts).square()
        variances = (shares * gaps).sum(1, keepdim=True) / counts + 1e-6
        densities = counts.log() - (gaps / variances + variances.log()) / 2
        shares, likelihood = densities.softmax(0), float(densities.logsumexp(0).mean())
        if likelihood - before < 1e-3:
            break
        before = likelihood
    first = shares[0] >= shares[1]
    if first.all() or not first.any():
        return -1.0, 0.0
    lower, upper = sorted((values[first], values[~first]), key=lambda cluster: float(cluster.mean()))
    return float(lower.max() + upper.min()) / 2, float(upper.mean() - lower.mean())


def _chance(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.softmax(1).gather(1, labels[:, None]).flatten()


def _most_varied(losses: Tensor, labels: Tensor) -> Tensor:
    counts, losses = labels.bincount(), losses.double()
    means = labels.bincount(losses) / counts.clamp(min=1)
    variances = labels.bincount((losses - means[labels]).square()) / counts.clamp(min=1)
    return variances.where(counts > 0, -1).argmax()
