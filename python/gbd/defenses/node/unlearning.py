"""Training a victim away from its suspect labels, as RIGBD and LoSplit do."""

from typing import Any

from gbd.data import Split
from gbd.methods.view import View
from gbd.training import Fit, train
from gbd.training.epochs import Loss


def train_against(loss: Loss, view: View, model: Any, **settings: Any) -> Fit:
    """Both papers keep the last weights, and then need no validation nodes."""
    settings = {"keep": "last", **settings}
    split = Split(view.split.train) if settings["keep"] == "last" else view.split
    return train(model, view.data, split, view.seed, loss=loss, **settings)
