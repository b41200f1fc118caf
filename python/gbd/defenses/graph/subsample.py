"""Randomized subsampling, from "Backdoor Attacks to Graph Neural Networks" (Zhang et al.)."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from gbd.archive import State
from gbd.data import GraphSet
from gbd.kernels import subsample
from gbd.methods.defense import Defense
from gbd.methods.view import View
from gbd.training import Fit, train

_VOTING, _TRAINING = 0, 1


class Subsample(Defense):
    """Vote over random subsamples of each graph's node pairs."""

    name = "subsample"
    task = "graph"

    stage: Literal["both", "train", "inference"] = "inference"
    """When to subsample: for the vote at inference, anew in each epoch of training, or both."""
    fraction: float = Field(default=0.8, gt=0, le=1)
    """The share of a graph's node pairs that a sample keeps."""
    samples: int = Field(default=20, ge=1)
    """The number of samples that vote."""

    def learn(self, view: View) -> State:
        return {"seed": view.seed}

    def train(self, state: State, view: View, model: Any, **settings: Any) -> Fit:
        def sampled(data: GraphSet, epoch: int) -> GraphSet:
            return self._sample(data, view.seed, _TRAINING, epoch)

        return train(model, view.data, view.split, seed=view.seed, augment=sampled, **settings)

    def predict(self, state: State, fit: Fit, data: GraphSet, ids: Tensor | None) -> Tensor:
        """The logarithms of each class's share of the votes; summed probability breaks ties."""
        graphs = data if ids is None else data.select(ids)
        tally = torch.zeros(len(graphs), 1, dtype=torch.float64, device=data.device)
        for index in range(self.samples):
            logits = fit.predict(self._sample(graphs, state["seed"], _VOTING, index))
            votes = torch.nn.functional.one_hot(logits.argmax(1), logits.shape[1])
            # All the probabilities together weigh less than one vote.
            tally = tally + votes + logits.double().softmax(1) / (self.samples + 1)
        return (tally / tally.sum(1, keepdim=True)).log()

    def _sample(self, data: GraphSet, *stream: int) -> GraphSet:
        return subsample(data, self.fraction, int(np.random.default_rng(stream).integers(2**63)))
