"""The audit as a defense, and what its detector for each task supplies."""

from abc import abstractmethod
from typing import Any

from torch import Tensor

from gbd.archive import State
from gbd.defenses.audit.findings import Sketch, Suspect, verdict_on
from gbd.defenses.base import Defense
from gbd.defenses.guard import Guard


class Audit(Defense):
    """Remove what there is statistical evidence against, and nothing if there is none."""

    name = "audit"

    def for_data(self, data: Any) -> Any:
        """The detector for this data's task."""
        if data.task == "graph":
            from gbd.defenses.audit.graph import GraphAudit

            return GraphAudit(**self.settings())
        from gbd.defenses.audit.node import NodeAudit

        return NodeAudit(**self.settings())


class TaskAudit(Audit):
    """The state from `learn` has a `target`, which is None if there is no evidence, and a `summary`."""

    @classmethod
    def label(cls) -> str:
        return Audit.label()

    def for_data(self, data: Any) -> Any:
        return self

    def conclusions(self, state: State) -> dict[str, Any]:
        return {"verdict": verdict_on(state["target"]), "suspected_target": state["target"]}

    @abstractmethod
    def scores(self, guard: Guard) -> Tensor:
        """A finite score for each graph or node of `guard.data`. Higher is more suspect."""

    @abstractmethod
    def suspects(self, guard: Guard) -> list[Suspect]:
        """What is flagged in `guard.data`, in any order."""

    @abstractmethod
    def sketch(self, guard: Guard) -> Sketch | None:
        """A drawing of the suspected trigger."""

    @abstractmethod
    def cleaned(self, guard: Guard, suspects: list[Suspect]) -> Any:
        """`guard.data` after each suspect's `action`."""
