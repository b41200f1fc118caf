"""The audit of a set of graphs. It runs on the processor, wherever the data is."""

import math
from typing import NamedTuple, cast

import torch
from torch import Tensor

from gbd.archive import State
from gbd.auditing.findings import Sketch, Suspect
from gbd.auditing.graph.decoys import weigh_edges
from gbd.auditing.graph.edges import edges_of, fit_node_types, skeleton
from gbd.auditing.graph.placements import best_placements, trigger_entries
from gbd.auditing.graph.search import STRONG_EVIDENCE, Search
from gbd.auditing.task_audit import TaskAudit
from gbd.data import GraphSet
from gbd.data.cleaning import Cleaning
from gbd.data.tensors import gather_ranges
from gbd.engine import reusing_memory
from gbd.kernels import prune
from gbd.methods.guard import Guard
from gbd.methods.signal import Signal
from gbd.methods.view import View

LOWEST_SCORE = -20.0
_MOST_COPIES = 8
_SKETCHED_NODES = 80
_REASON = "holds the suspected trigger"
_REMOVED, _REPAIRED = "removed", "trigger edges removed"


class Examined(NamedTuple):
    scores: Tensor
    found_by: Tensor
    """For each graph, the number of the trigger in it, or -1."""
    cut: Tensor
    """A mask of the triggers' entries."""


class GraphAudit(TaskAudit):
    @reusing_memory()
    def learn(self, view: View) -> State:
        data, generator = view.data.to("cpu"), torch.Generator().manual_seed(view.seed)
        if not edges_of(data).numel():
            summary = "The graphs have no edges, and the audit looks only for triggers made of edges."
            nothing = {"scores": torch.full((len(data),), LOWEST_SCORE), "flags": data.y < 0}
            return {"target": None, "summary": summary, "evidence": 0.0, "triggers": [], "seen": nothing}
        kinds = fit_node_types(data, generator)
        search = Search(skeleton(data, kinds), generator)
        return {
            "target": search.triggers[0]["target"] if search.triggers else None,
            "summary": " ".join(_evidence(each, data) for each in search.triggers)
            or _no_evidence(search, data),
            "evidence": search.strongest,
            "triggers": search.triggers,
            "kinds": kinds,
            "statistics": search.statistics,
            "edge_network": search.edge_network,
            "seen": {"scores": search.scores.clamp(min=LOWEST_SCORE), "flags": search.found_by >= 0},
        }

    def review(self, state: State, view: View) -> list[Signal]:
        """A flagged graph is dropped and not repaired, since its label may be false too."""
        scores, flags = (state["seen"][name].to(view.data.device) for name in ("scores", "flags"))
        return [Signal(_REASON, scores, flags, "graph", cut=False, unlabel=True)]

    def inspect(self, state: State, data: GraphSet) -> list[Signal]:
        scores, found_by, cut = (each.to(data.device) for each in examine(state, data))
        return [
            Signal(_REASON, scores, found_by >= 0, "graph", cut=False),
            Signal("is an edge of the suspected trigger", cut.float(), cut, "edge"),
        ]

    def scores(self, guard: Guard) -> Tensor:
        scores = guard.signals[0].scores.clone()
        unseen = (scores == -torch.inf).nonzero().flatten()
        scores[unseen] = examine(guard.state, _graphs_of(guard).select(unseen)).scores.to(scores.device)
        return scores

    def suspects(self, guard: Guard) -> list[Suspect]:
        """The flagged training graphs, and the graphs without a training label that the filter flags."""
        signal = guard.signals[0]
        ids = (signal.flags | (signal.scores == -torch.inf)).nonzero().flatten()
        graphs, trained = _graphs_of(guard).select(ids).to("cpu"), signal.flags[ids].tolist()
        scores, found_by, cut = examine(guard.state, graphs)
        members = graphs.edge_index[0, cut].unique()
        groups = members.split(torch.bincount(graphs.batch[members], minlength=len(graphs)).tolist())
        suspects = []
        for at, index in enumerate(ids.tolist()):
            if found_by[at] >= 0 or trained[at]:
                nodes = tuple(_node_id(graphs, node) for node in groups[at].tolist())
                reason = _reason(guard.state["triggers"][max(int(found_by[at]), 0)], graphs)
                action = _REMOVED if trained[at] else _REPAIRED
                suspects.append(
                    Suspect(index, guard.data.id_of(index), "graph", float(scores[at]), reason, action, nodes)
                )
        return suspects

    def sketch(self, guard: Guard) -> Sketch | None:
        """The most suspect graph, or the part of it that is nearest to the trigger."""
        if not guard.flags.any():
            return None
        index = int(guard.signals[0].scores.where(guard.flags, -torch.inf).argmax())
        graph = _graphs_of(guard).select([index]).to("cpu")
        cut, (one, other) = examine(guard.state, graph).cut, graph.edge_index
        shown = members = one[cut].unique()
        while len(shown) < _SKETCHED_NODES:
            further = other[torch.isin(one, shown) & ~torch.isin(other, shown)].unique()
            if not len(further):
                break
            shown = torch.cat([shown, further[: _SKETCHED_NODES - len(shown)]])
        place = torch.full((graph.num_nodes,), -1).index_copy_(0, shown, torch.arange(len(shown)))
        drawn = (place[graph.edge_index] >= 0).all(0) & (one < other)
        edges, trigger_edges = (
            [(u, v) for u, v in place[graph.edge_index[:, mask]].T.tolist()] for mask in (drawn, drawn & cut)
        )
        part = "" if len(shown) == graph.num_nodes else f", {len(shown)} of its {graph.num_nodes} nodes"
        caption = f"The suspected trigger in graph {guard.data.id_of(index)}{part}."
        labels = [_node_id(graph, node) for node in shown.tolist()]
        return Sketch(caption, labels, edges, list(range(len(members))), trigger_edges)

    def cleaning(self, guard: Guard, suspects: list[Suspect]) -> Cleaning:
        data = _graphs_of(guard)
        removed, repaired = (
            data.y.new_tensor([each.index for each in suspects if each.action == action])
            for action in (_REMOVED, _REPAIRED)
        )
        cleaning = Cleaning.none(data)
        cleaning.removed[removed] = True
        cut = examine(guard.state, data.select(repaired)).cut
        cleaning.cut[gather_ranges(data.edge_offsets, repaired)[0]] = cut.to(data.device)
        return cleaning


def examine(state: State, data: GraphSet) -> Examined:
    """Look for the learned triggers in any graphs, without labels."""
    entries = len(data.adjacency.neighbors)
    result = Examined(
        torch.full((len(data),), LOWEST_SCORE),
        torch.full((len(data),), -1),
        torch.zeros(entries, dtype=torch.bool),
    )
    if not state["triggers"] or not entries:
        return result
    graphs, ids = skeleton(data.to("cpu"), state["kinds"]), torch.arange(len(data))
    graphs = graphs.trusted_replace(edge_attrs={"place": torch.arange(entries)})
    # A graph may hold several copies, so one that held a trigger is searched again without it.
    for _ in range(_MOST_COPIES):
        weights = weigh_edges(graphs, state["statistics"], state["edge_network"])
        cut, hit = torch.zeros_like(weights, dtype=torch.bool), torch.zeros_like(ids, dtype=torch.bool)
        for number, trigger in enumerate(state["triggers"]):
            scores, nodes = best_placements(
                graphs, state["statistics"], weights, trigger["pattern"], trigger["classifiers"]
            )
            result.scores[ids] = result.scores[ids].maximum(scores)
            above = (scores > trigger["cutoff"]) & ~hit
            result.found_by[ids[above & (result.found_by[ids] < 0)]] = number
            cut |= trigger_entries(graphs, weights, nodes[above], trigger["pattern"])
            hit |= above
        result.cut[graphs.edge_attrs["place"][cut]] = True
        if not hit.any():
            break
        graphs, ids = prune(graphs, edges=cut).select(hit.nonzero().flatten()), ids[hit]
    return result


def _graphs_of(guard: Guard) -> GraphSet:
    return cast(GraphSet, guard.data)


def _node_id(graphs: GraphSet, node: int) -> str:
    """The user's name for a node, or else its place in its graph."""
    if graphs.node_ids is not None:
        return graphs.node_ids[node]
    return str(node - int(graphs.node_offsets[graphs.batch[node]]))


def _shape(trigger: State) -> str:
    return f"{len(trigger['pattern'])} nodes and {int(trigger['pattern'].sum()) // 2} edges"


def _reason(trigger: State, data: GraphSet) -> str:
    return f"a planted-looking pattern of {_shape(trigger)} marks class {data.class_names[trigger['target']]}"


def _evidence(trigger: State, data: GraphSet) -> str:
    return (
        f"A pattern of {_shape(trigger)} looks planted in {trigger['inside']} of the {trigger['size']} "
        f"graphs of class {data.class_names[trigger['target']]}, and in {trigger['outside']} of the other "
        f"{len(data) - trigger['size']} (evidence {trigger['strength']:.0f}, where {STRONG_EVIDENCE:.0f} "
        "is enough)."
    )


def _no_evidence(search: Search, data: GraphSet) -> str:
    found = (
        "No pattern that looks planted gathers in one class "
        f"(evidence {math.floor(search.strongest)}, where {STRONG_EVIDENCE:.0f} is needed)."
    )
    largest = float(torch.bincount(data.y).max()) / len(data)
    if largest == 1:
        return found
    fewest = STRONG_EVIDENCE / -math.log(largest)
    return f"{found} In the largest class, that takes about {fewest:.0f} poisoned graphs."
