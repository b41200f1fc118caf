"""The audit as a defense."""

from typing import Any

from gbd.archive import State
from gbd.defenses.audit.findings import verdict_on
from gbd.defenses.audit.task_audit import TaskAudit
from gbd.defenses.base import Defense
from gbd.defenses.signal import Signal
from gbd.defenses.view import Data, View


class Audit(Defense):
    """Remove what there is statistical evidence against, and nothing if there is none."""

    name = "audit"

    def learn(self, view: View) -> State:
        return audit_for(view.data).learn(view)

    def review(self, state: State, view: View) -> list[Signal]:
        return audit_for(view.data).review(state, view)

    def inspect(self, state: State, data: Data) -> list[Signal]:
        return audit_for(data).inspect(state, data)

    def conclusions(self, state: State) -> dict[str, Any]:
        return {"verdict": verdict_on(state["target"]), "suspected_target": state["target"]}

    def reach(self) -> int | None:
        # A subclass's own filter may read further than ours, which reads a node's row and degree.
        return 0 if type(self).inspect is Audit.inspect else None


def audit_for(data: Data) -> TaskAudit:
    """Each is imported when it is needed, as the one for nodes brings SciPy."""
    if data.task == "graph":
        from gbd.defenses.audit.graph import GraphAudit

        return GraphAudit()
    from gbd.defenses.audit.node import NodeAudit

    return NodeAudit()
