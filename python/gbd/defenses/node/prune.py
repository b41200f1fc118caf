"""The defenses of "Unnoticeable Backdoor Attacks on Graph Neural Networks" (Dai et al., 2023)."""

from typing import ClassVar

from pydantic import Field

from gbd.archive import State
from gbd.data import NodeGraph
from gbd.kernels import edge_cosine
from gbd.methods.defense import Defense
from gbd.methods.signal import Signal
from gbd.methods.tuning import TUNED, Number


class Prune(Defense):
    """Delete each edge whose ends have unlike features."""

    name = "prune"
    task = "node"
    defaults: ClassVar = {"threshold": (0.1, 0.2, 0.4, 0.8, 0.1)}
    discards_labels: ClassVar[bool] = False

    threshold: Number = Field(default=TUNED, ge=-1, lt=1)
    """An edge goes if the cosine of its ends is at most this."""

    def inspect(self, state: State, data: NodeGraph) -> list[Signal]:
        cosine = edge_cosine(data.x, data.edge_index)
        flags = cosine <= self.threshold
        return [Signal("edge to an unlike node", -cosine, flags, "edge", unlabel=self.discards_labels)]

    def reach(self) -> int:
        return 0


class PruneLD(Prune):
    """Prune, and discard the labels at both ends of each deleted edge."""

    name = "prune-ld"
    discards_labels = True
