"""The audit of one graph whose nodes have the labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from gbd.archive import State
from gbd.data import NodeGraph, Split
from gbd.data.labels import UNLABELLED
from gbd.defenses.audit.defense import TaskAudit
from gbd.defenses.audit.findings import Sketch, Suspect, id_of
from gbd.defenses.audit.node_case import build_case
from gbd.defenses.audit.node_filter import RowFilter
from gbd.defenses.audit.node_rows import sparse_rows
from gbd.defenses.audit.node_scene import Scene, degrees
from gbd.defenses.audit.node_sketch import attached_to, sketch_of
from gbd.defenses.audit.node_words import reasons, summary
from gbd.defenses.guard import Guard
from gbd.defenses.signal import Signal, pruned
from gbd.defenses.view import Data, View


class NodeAudit(TaskAudit):
    """Find trigger nodes, or triggers within the hosts' own rows, and filter rows like them at inference."""

    task = "node"

    def learn(self, view: View) -> State:
        case, names = build_case(Scene(view.data)), view.data.class_names
        return {
            "target": case.findings[0].target if case.findings else None,
            "summary": summary(case, names),
            "reasons": [reasons(finding, names) for finding in case.findings],
            "filter": case.filter.to_state(),
            **{name: torch.from_numpy(getattr(case, name)) for name in ("scores", "triggers", "hosts")},
        }

    def review(self, state: State, view: View) -> list[Signal]:
        scores, triggers, hosts = (
            state[name].to(view.data.device) for name in ("scores", "triggers", "hosts")
        )
        signals = [Signal("no evidence", scores, torch.zeros_like(hosts, dtype=torch.bool), cut=False)]
        for number, said in enumerate(state["reasons"]):
            host = Signal(said["host"], scores, hosts == number, cut=False, unlabel=True)
            if "trigger" in said:
                signals += [host, Signal(said["trigger"], scores, triggers == number, unlabel=True)]
            else:
                known = len(state["filter"]["columns"]) > 0
                signals.append(replace(host, reset=_usual_values(state, view.data, everywhere=not known)))
        return signals

    def inspect(self, state: State, data: NodeGraph) -> list[Signal]:
        verdicts = RowFilter.from_state(state["filter"]).judge(sparse_rows(data.x), degrees(data))
        scores, cut, mended, blanked = (torch.from_numpy(each).to(data.device) for each in verdicts)
        some, whole = (_usual_values(state, data, everywhere) for everywhere in (False, True))
        return [
            Signal("features of a trigger node", scores, cut),
            Signal("a trigger among its features", scores, mended, cut=False, reset=some),
            Signal("features unlike any in the training data", scores, blanked, cut=False, reset=whole),
        ]

    def reach(self) -> int:
        return 0

    def scores(self, guard: Guard) -> Tensor:
        return guard.signals[0].scores.clamp(min=0)

    def suspects(self, guard: Guard) -> list[Suspect]:
        data, scores, attached = guard.data, self.scores(guard).tolist(), _triggers_by_host(guard)
        return [
            Suspect(
                index,
                id_of(data, index),
                role,
                scores[index],
                signal.reason,
                action,
                tuple(id_of(data, node) for node in attached.get(index, ())),
            )
            for signal, role, action in _roles(guard)
            for index in signal.flags.nonzero().flatten().tolist()
        ]

    def sketch(self, guard: Guard) -> Sketch | None:
        attached = _triggers_by_host(guard)
        if not attached:
            return None
        host = max(attached, key=lambda node: (guard.signals[0].scores[node], -node))
        return sketch_of(guard.data, host, attached[host])

    def cleaned(self, guard: Guard, suspects: list[Suspect]) -> NodeGraph:
        """Trigger nodes are emptied and not deleted, so that every node keeps its number."""
        data, whole = guard.data, _usual_values(guard.state, guard.data, everywhere=True)
        assert isinstance(data, NodeGraph)
        signals = [replace(signal, reset=whole) if signal.cut else signal for signal in guard.signals]
        split = data.split and Split(
            *(part[~guard.flags[part]] for part in (data.split.train, data.split.val, data.split.test))
        )
        return pruned(data, signals).trusted_replace(
            y=data.y.masked_fill(guard.flags, UNLABELLED), split=split
        )


def _usual_values(state: State, data: Data, everywhere: bool) -> tuple[Tensor, Tensor]:
    centre, columns = (state["filter"][name].to(data.device) for name in ("centre", "columns"))
    columns = torch.arange(len(centre), device=data.device) if everywhere else columns
    return columns, centre[columns]


def _roles(guard: Guard) -> Iterator[tuple[Signal, Literal["trigger", "host"], str]]:
    for signal in guard.signals:
        if signal.cut:
            yield signal, "trigger", "edges, features and label removed"
        else:
            yield signal, "host", "label removed" if signal.reset is None else "label and trigger removed"


def _triggers_by_host(guard: Guard) -> dict[int, list[int]]:
    marked: dict[str, set[int]] = {"trigger": set(), "host": set()}
    for signal, role, _ in _roles(guard):
        marked[role].update(signal.flags.nonzero().flatten().tolist())
    attached = {host: attached_to(guard.data, host, marked["trigger"]) for host in sorted(marked["host"])}
    return {host: nodes for host, nodes in attached.items() if nodes}
