"""The audit as a defense."""

from typing import Any

from gbd.archive import State
from gbd.auditing.findings import verdict_on
from gbd.auditing.task_audit import TaskAudit
from gbd.methods.defense import Defense
from gbd.methods.signal import Signal
from gbd.methods.view import Data, View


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
        from gbd.auditing.graph.audit import GraphAudit

        return GraphAudit()
    from gbd.auditing.node.audit import NodeAudit

    return NodeAudit()
