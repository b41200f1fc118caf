"""Many graphs, each with one label, packed into one adjacency."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from gbd._utils.global_state import torch_defaults
from gbd.data.adjacency import Adjacency
from gbd.data.assemble import Repeats, assemble
from gbd.data.columns import join
from gbd.data.features import degree_one_hot
from gbd.data.graphs import Graphs
from gbd.data.split import Split
from gbd.data.tensors import as_ids, as_integers, check_offsets, gather_ranges, offsets_of, owners
from gbd.errors import DataError


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GraphSet(Graphs):
    """Data for graph classification. Graph g has the nodes `node_offsets[g]` to `node_offsets[g + 1] - 1`."""

    task: ClassVar[Literal["graph"]] = "graph"

    node_offsets: Tensor
    node_ids: tuple[str, ...] | None = None
    """The user's names for the nodes, distinct within each graph."""

    def __post_init__(self) -> None:
        check_offsets(self.node_offsets, self.num_nodes, "node_offsets")
        super().__post_init__()
        if len(self.adjacency.neighbors):
            self._check_edges_stay_inside()

    @classmethod
    @torch_defaults()
    def from_edges(cls, edge_index: Any, node_offsets: Any, **fields: Any) -> "GraphSet":
        """From [2, edges] pairs of nodes numbered across all graphs, and any of x, y, edge_attr, ids, ..."""
        node_offsets = as_integers(node_offsets, "node_offsets").contiguous()
        if node_offsets.dim() != 1 or not len(node_offsets):
            raise DataError("node_offsets must be a vector with one entry more than there are graphs")
        fields = assemble(cls.task, edge_index, int(node_offsets[-1]), len(node_offsets) - 1, **fields)
        return cls(node_offsets=node_offsets.to(fields["x"].device, copy=True), **fields)

    @classmethod
    @torch_defaults()
    def from_pyg(cls, graphs: Any, *, repeats: Repeats = "refuse") -> "GraphSet":
        """From a PyG data set, a `Batch` or a list of `Data`."""
        from gbd.data.convert import from_pyg

        return from_pyg.graph_set(graphs, repeats)

    @classmethod
    @torch_defaults()
    def from_networkx(
        cls, graphs: Iterable[Any], y: Any = None, *, repeats: Repeats = "refuse"
    ) -> "GraphSet":
        """From networkx graphs, with features in the node attribute "x" and labels in `y` or `graph["y"]`."""
        from gbd.data.convert import from_networkx

        return from_networkx.graph_set(graphs, y, repeats)

    @classmethod
    @torch_defaults()
    def from_scipy(cls, matrices: Iterable[Any], x: Sequence[Any] | None = None, y: Any = None) -> "GraphSet":
        """From an adjacency matrix, and optionally a feature matrix, for each graph."""
        from gbd.data.convert import from_scipy

        return from_scipy.graph_set(matrices, x, y)

    def to_pyg(self) -> list[Any]:
        """One PyG `Data` for each graph."""
        from gbd.data.convert import to_pyg

        return to_pyg.graph_list(self)

    def to_pyg_batch(self, ids: Any = None) -> Any:
        """Those graphs, or all, as one PyG `Batch`."""
        from gbd.data.convert import to_pyg

        return to_pyg.batch(self, ids)

    def to_networkx(self) -> list[Any]:
        """One networkx graph for each graph, with features and other attributes as plain Python values."""
        from gbd.data.convert import to_networkx

        return to_networkx.graphs(self)

    @property
    def example_of_node(self) -> Tensor:
        return self.batch

    def nodes_of(self, ids: Tensor) -> Tensor:
        return gather_ranges(self.node_offsets, ids)[0]

    def known_in_training(self, split: Split) -> Tensor:
        return torch.zeros_like(self.y, dtype=torch.bool).index_fill_(
            0, torch.cat([split.train, split.val]), True
        )

    @cached_property
    def batch(self) -> Tensor:
        """Each node's graph."""
        return owners(self.node_offsets)

    @cached_property
    def edge_offsets(self) -> Tensor:
        """Graph g has the columns `edge_offsets[g]` to `edge_offsets[g + 1] - 1` of `edge_index`."""
        return self.adjacency.offsets[self.node_offsets]

    def select(self, ids: Any) -> "GraphSet":
        """Those graphs, in that order. Repeats are allowed."""
        ids = as_ids(ids, len(self), "ids").to(self.device)
        nodes, node_offsets = gather_ranges(self.node_offsets, ids)
        entries, edge_offsets = gather_ranges(self.edge_offsets, ids)
        shift = (node_offsets[:-1] - self.node_offsets[ids]).int().index_select(0, owners(edge_offsets))
        neighbors = self.adjacency.neighbors.index_select(0, entries).add_(shift)
        offsets = offsets_of(self.adjacency.offsets[1:][nodes] - self.adjacency.offsets[nodes])
        return self.trusted_replace(
            adjacency=Adjacency.trusted(offsets, neighbors),
            node_offsets=node_offsets,
            split=None,
            **self._take(nodes, "x", "node_attrs", "node_ids"),
            **self._take(entries, "edge_attr", "edge_attrs"),
            **self._take(ids, "y", "ids", "graph_attrs"),
        )

    @classmethod
    def concat(cls, sets: Iterable["GraphSet"]) -> "GraphSet":
        """The graphs of all the sets, which must have the same features and classes."""
        sets = list(sets)
        if not sets or any(part.class_names != sets[0].class_names for part in sets):
            raise DataError("sets must hold at least one GraphSet, and all with the same classes")
        sizes = torch.cat([part.node_offsets.diff() for part in sets])
        degrees = torch.cat([part.adjacency.offsets.diff() for part in sets])
        starts = offsets_of(torch.tensor([part.num_nodes for part in sets])).tolist()
        neighbors = torch.cat([part.adjacency.neighbors + starts[at] for at, part in enumerate(sets)])
        columns = ("x", "y", "ids", "node_ids", "edge_attr", "node_attrs", "edge_attrs", "graph_attrs")
        return sets[0].trusted_replace(
            adjacency=Adjacency.trusted(offsets_of(degrees), neighbors),
            node_offsets=offsets_of(sizes),
            split=None,
            **{key: join([getattr(part, key) for part in sets], key) for key in columns},
        )

    def without_isolated_nodes(self) -> "GraphSet":
        """Without the nodes that have no edge, not even a self-loop. A graph with no edge keeps its nodes."""
        offsets = self.adjacency.offsets
        keep = (offsets.diff() > 0) | (self.edge_offsets.diff() == 0)[self.batch]
        if keep.all():
            return self
        nodes, new_id = keep.nonzero().view(-1), offsets_of(keep)
        neighbors = new_id.int().index_select(0, self.adjacency.neighbors)
        return self.trusted_replace(
            adjacency=Adjacency.trusted(torch.cat([offsets[nodes], offsets[-1:]]), neighbors),
            node_offsets=new_id[self.node_offsets],
            **self._take(nodes, "x", "node_attrs", "node_ids"),
        )

    def with_degree_cap(self, train_ids: Any) -> "GraphSet":
        """Degree features only as wide as those graphs need. Other features stay as they are."""
        if not self.degree_features:
            return self
        nodes = self.nodes_of(as_ids(train_ids, len(self), "train_ids").to(self.device))
        degree = self.adjacency.degree
        return self.trusted_replace(x=degree_one_hot(degree, int(degree[nodes].max()) if len(nodes) else 0))

    def _row_counts(self) -> dict[str, int]:
        return {**super()._row_counts(), "node_ids": self.num_nodes}

    def _check_edges_stay_inside(self) -> None:
        # Edges are symmetric, so a crossing one shows in the later graph as a neighbour before its start.
        neighbors, starts = self.adjacency.neighbors.cpu().numpy(), self.edge_offsets.cpu().numpy()
        node_offsets, graphs = self.node_offsets.cpu().numpy(), np.diff(starts).nonzero()[0]
        lowest = np.minimum.reduceat(neighbors, starts[graphs])
        if len(crossing := (lowest < node_offsets[graphs]).nonzero()[0]):
            node, later = lowest[crossing[0]], graphs[crossing[0]]
            earlier = node_offsets.searchsorted(node, "right") - 1
            raise DataError(f"edge_index joins graphs {earlier} and {later}, at node {node}")
