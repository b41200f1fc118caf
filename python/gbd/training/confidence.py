"""How sure a model is of each example, and how steadily it learnt it."""

import torch
from torch import Tensor


def log_odds(logits: Tensor, labels: Tensor) -> Tensor:
    """Rises with the softmax probability of each row's label, but does not round to 1 as that does."""
    own = logits.gather(1, labels[:, None])[:, 0]
    return own - logits.scatter(1, labels[:, None], -torch.inf).logsumexp(1)


def forgetting_events(correct: Tensor) -> Tensor:
    """From [epochs, graphs], each graph's number of changes from right to wrong."""
    return (correct[:-1] & ~correct[1:]).sum(0)
