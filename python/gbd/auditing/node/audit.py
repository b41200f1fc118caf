"""The audit of one graph whose nodes have the labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from gbd.archive import State
from gbd.auditing.findings import Sketch, Suspect
from gbd.auditing.node.case import build_case
from gbd.auditing.node.filter import RowFilter
from gbd.auditing.node.measurements import Measurements, degrees
from gbd.auditing.node.rows import sparse_rows
from gbd.auditing.node.sketch import attached_to, sketch_of
from gbd.auditing.node.words import reasons, summary
from gbd.auditing.task_audit import TaskAudit
from gbd.data import NodeGraph
from gbd.data.cleaning import Cleaning
from gbd.methods.guard import Guard
from gbd.methods.signal import Signal, cuts, mended
from gbd.methods.view import Data, View


class NodeAudit(TaskAudit):
    """Find trigger nodes, or triggers within the hosts' own rows, and filter rows like them at inference."""

    def learn(self, view: View) -> State:
        case, names = build_case(Measurements(view.data)), view.data.class_names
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
                signals.append(replace(host, reset=_usual_values(state, view.data)))
        return signals

    def inspect(self, state: State, data: NodeGraph) -> list[Signal]:
        verdicts = RowFilter.from_state(state["filter"]).judge(sparse_rows(data.x), degrees(data))
        scores, cut, overwritten = (torch.from_numpy(each).to(data.device) for each in verdicts)
        usual = _usual_values(state, data)
        return [
            Signal("features of a trigger node", scores, cut),
            Signal("a trigger among its features", scores, overwritten, cut=False, reset=usual),
        ]

    def scores(self, guard: Guard) -> Tensor:
        return guard.signals[0].scores.clamp(min=0)

    def suspects(self, guard: Guard) -> list[Suspect]:
        data, scores, attached = guard.data, self.scores(guard).tolist(), _triggers_by_host(guard)
        return [
            Suspect(
                index,
                data.id_of(index),
                role,
                scores[index],
                signal.reason,
                action,
                tuple(data.id_of(node) for node in attached.get(index, ())),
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

    def cleaning(self, guard: Guard, suspects: list[Suspect]) -> Cleaning:
        """Trigger nodes are emptied and not deleted, so that every node keeps its number."""
        data, whole = guard.data, _usual_values(guard.state, guard.data, everywhere=True)
        signals = [replace(signal, reset=whole) if signal.cut else signal for signal in guard.signals]
        return replace(
            Cleaning.none(data),
            unlabelled=guard.flags,
            cut=cuts(signals, data, "node")[data.edge_index].any(0),
            x=data.x if data.degree_features else mended(data, signals).x,
        )


def _usual_values(state: State, data: Data, everywhere: bool = False) -> tuple[Tensor, Tensor]:
    """For the trigger's columns. One that has no columns of its own is the whole row."""
    centre, columns = (state["filter"][name].to(data.device) for name in ("centre", "columns"))
    columns = torch.arange(len(centre), device=data.device) if everywhere or not len(columns) else columns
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
