"""OD, from "Rethinking Graph Backdoor Attacks: A Distribution-Preserving Perspective" (2024)."""

from typing import ClassVar

from pydantic import Field

from gbd.archive import State
from gbd.data import NodeGraph
from gbd.kernels import top_cutoff
from gbd.methods.defense import Defense
from gbd.methods.signal import Signal
from gbd.methods.tuning import TUNED, Count
from gbd.methods.view import View
from gbd.training.autoencoder import fit_autoencoder, reconstruction_errors


class OD(Defense):
    """Cut off the nodes whose features an autoencoder reconstructs worst."""

    name = "od"
    task = "node"
    defaults: ClassVar = {"epochs": (100, 100, 100, 300, 100)}

    quantile: float = Field(default=0.03, ge=0, lt=1)
    """The share of training nodes that it flags."""
    epochs: Count = TUNED
    """Training epochs of the autoencoder."""

    def learn(self, view: View) -> State:
        network = fit_autoencoder(view.data.x, self.epochs, view.seed)
        cutoff = top_cutoff(reconstruction_errors(network, view.data.x), self.quantile)
        return {"autoencoder": network, "cutoff": float(cutoff)}

    def inspect(self, state: State, data: NodeGraph) -> list[Signal]:
        errors = reconstruction_errors(state["autoencoder"], data.x)
        return [Signal("features that an autoencoder cannot reconstruct", errors, errors > state["cutoff"])]

    def reach(self) -> int:
        return 0
