"""Whether high scores gather in one class, and where to cut them off."""

from typing import NamedTuple

import torch
from torch import Tensor

_WIDEST_MARGIN = 3.0


class Evidence(NamedTuple):
    strength: float
    """The log-likelihood ratio of two rates, one for the target class and one for the rest, to a single one."""
    target: int
    cutoff: float


_NONE = Evidence(0.0, 0, torch.inf)


def scan(
    scores: Tensor,
    y: Tensor,
    most_elsewhere: float = 0.02,
    least_contrast: float = 10,
    target: int | None = None,
) -> Evidence:
    """The class and cut-off of the strongest evidence. A score of -inf is never above a cut-off.

    The other classes' share above it must be at most `most_elsewhere`, and `least_contrast` times smaller.
    """
    found = scores > -torch.inf
    ranked, order = scores[found].sort(descending=True, stable=True)
    if not len(ranked):
        return _NONE
    labels = y[found][order]
    by_class = labels.argsort(stable=True)
    inside = torch.empty_like(labels)
    inside[by_class] = torch.arange(len(labels)) - torch.searchsorted(labels[by_class], labels[by_class]) + 1
    total = torch.searchsorted(-ranked, -ranked, right=True)
    size = torch.bincount(y)[labels].double()
    rest, outside = len(y) - size, total - inside
    strength = _fit(inside, size) + _fit(outside, rest) - _fit(total, torch.tensor(len(y)))
    allowed = outside <= rest * (inside / size / least_contrast).clamp(max=most_elsewhere)
    allowed &= rest > 0 if target is None else labels == target
    best = int((strength := strength.where(allowed, 0)).argmax())
    if strength[best] == 0:
        return _NONE
    lowest = float(ranked[best])
    # Halfway to the next score, so that a new trigger may score a little lower than those seen.
    below = float(ranked[total[best]]) if total[best] < len(ranked) else -torch.inf
    return Evidence(
        float(strength[best]), int(labels[best]), max((lowest + below) / 2, lowest - _WIDEST_MARGIN)
    )


def _fit(hits: Tensor, count: Tensor) -> Tensor:
    """The binomial log-likelihood at the best rate."""
    hits, count = hits.double(), count.double()
    return hits.xlogy(hits / count) + (count - hits).xlogy(1 - hits / count)
