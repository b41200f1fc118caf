"""What an audit returns."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

from torch import Tensor

from gbd.auditing.unseen import unseen_columns
from gbd.data.cleaning import Cleaning
from gbd.data.roles import ColumnRole
from gbd.methods.guard import Guard

Verdict = Literal["suspicious", "no_evidence"]
CAVEAT = "An audit never shows that data is safe, cleaned or not: it misses some kinds of backdoor."


@dataclass(frozen=True)
class Suspect:
    """A flagged graph or node: `index` is its place in the data, and `id` the user's name for it."""

    index: int
    id: str
    role: Literal["graph", "trigger", "host"]
    score: float
    reason: str
    action: str
    """What cleaning does to it, such as "removed"."""
    nodes: tuple[str, ...] = ()
    """The ids of the trigger's nodes: within a graph, or attached to a host."""


@dataclass(frozen=True)
class Sketch:
    """A small graph that shows a trigger in place. Nodes are numbered by their place in `labels`."""

    caption: str
    labels: list[str]
    edges: list[tuple[int, int]]
    trigger_nodes: list[int]
    trigger_edges: list[tuple[int, int]]
    """These are among `edges`."""
    host: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """`suspects` are ranked, most suspect first; `scores` has an entry for every graph or node."""

    target: int | None
    """The likely target class, as an index into `class_names`, or None if there is no evidence."""
    summary: str
    suspects: list[Suspect]
    scores: Tensor
    sketch: Sketch | None
    guard: Guard
    """It filters inputs at inference, and can be saved."""
    cleaning: Cleaning
    """The changes that make `cleaned`."""

    def __repr__(self) -> str:
        return f"Findings({self.verdict!r}, target={self.target_name!r}, suspects={len(self.suspects)})"

    @property
    def verdict(self) -> Verdict:
        """Either "suspicious" or "no_evidence", which does not mean safe."""
        return verdict_on(self.target)

    @property
    def target_name(self) -> str | None:
        """The likely target class, as the data names it."""
        return None if self.target is None else self.guard.data.class_names[self.target]

    @property
    def unseen_columns(self) -> list[ColumnRole]:
        """What the audit did not look at: attributes, ignored columns and the features of the edges."""
        return unseen_columns(self.guard.data)

    @cached_property
    def cleaned(self) -> Any:
        """The data after each suspect's `action`."""
        return self.cleaning.applied()

    def to_json(self) -> dict[str, Any]:
        """All but the scores, as JSON values."""
        data = self.guard.data
        return {
            "data": data.name,
            "task": data.task,
            "audited": len(data),
            "verdict": self.verdict,
            "target": self.target,
            "target_name": self.target_name,
            "summary": self.summary,
            "caveat": CAVEAT,
            "unseen_columns": [column._asdict() for column in self.unseen_columns],
            "suspects": [{**asdict(suspect), "nodes": list(suspect.nodes)} for suspect in self.suspects],
        }


def verdict_on(target: int | None) -> Verdict:
    return "no_evidence" if target is None else "suspicious"
