"""What the evidence rests on: which nodes hang on which, and how well each node fits its label."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gbd.auditing.node.rows import SAMPLE, Array, Norms, mean_row, sparse_rows
from gbd.data import NodeGraph

_LARGEST_PART = 32
_GUESSES = 3


class Hanging(NamedTuple):
    """The nodes of small parts of the graph that are joined to the rest through one node, their host."""

    nodes: Array
    hosts: Array
    parts: Array


class HangingNeighbours(NamedTuple):
    """Each node that hangs on a neighbour, with two measures of its row, in standard deviations."""

    nodes: Array
    hosts: Array
    rarity: Array
    """How much rarer its features are than those of its host's class."""
    leaning: Array
    """How much it resembles its host's class."""


class Measurements:
    """A graph whose nodes are in random order, with its measurements."""

    def __init__(self, data: NodeGraph) -> None:
        self.count, self.y = len(data), data.y.cpu().numpy()
        self.rows = sparse_rows(data.x)
        self.norms = Norms.of(self.rows)
        self.foreignness = self.norms.foreignness(self.rows)
        self.foreign = np.asarray((self.foreignness > 1).any(0))
        self.unit = self.norms.unit_rows(self.rows)
        self.traits = self.norms.traits(self.rows)
        self.mean = mean_row(self.unit)

        receivers, senders = data.edge_index.cpu().numpy()
        self.edges = _matrix(receivers, senders, receivers != senders, self.count)
        self.degree = np.diff(self.edges.indptr)
        self.receivers, self.senders = np.repeat(np.arange(self.count), self.degree), self.edges.indices
        self.classes = np.unique(self.y[self.y >= 0]).tolist()
        self.hanging = {label: self._hanging(label) for label in self.classes}

        self.host_of = np.full(self.count, -1)
        for nodes, hosts, _ in self.hanging.values():
            self.host_of[nodes] = hosts
        self.hangs = self.host_of >= 0

        # Guessed labels join the given ones, so that a few poisoned nodes cannot define a small class.
        labels = self.y
        for _ in range(_GUESSES):
            self._own = self._class_scores(labels)
            nearby = (self._own + self.edges @ self._own / np.maximum(self.degree, 1)[:, None]) / 2
            self._smoothed = nearby + self._own.std() * (self.y[:, None] == self.classes)
            guessed = np.where(self.hangs, -1, np.take(self.classes, self._smoothed.argmax(1)))
            labels = np.where(self.y >= 0, self.y, guessed)
        self._topics = self._directions(np.where(self.hangs, -1, labels))

    def class_and_rarity_directions(self, label: int) -> Array:
        """[features, 2]: the direction of a class, and that of rare features. Each spreads the rows by 1."""
        weight = np.log(self.norms.weight)
        rarity = weight - weight @ np.abs(self.mean) / (np.abs(self.mean).sum() + 1e-12)
        rarity[self.norms.centre != 0] = 0
        both = np.stack([self._topics[:, self.classes.index(label)], rarity], axis=1)
        return both / ((self.unit[:SAMPLE] @ both).std(0) + 1e-6)

    def support(self, label: int, own_row: bool = True, neighbours: bool = True) -> Array:
        """For the nodes of a class, the ranks of how well their own rows and neighbours bear the label out.

        Neighbours that are foreign or hang on the node have no say. Other nodes get NaN.
        """
        members, column = np.flatnonzero(self.y == label), self.classes.index(label)
        heard = ~self.foreign & neighbours
        heard[self.hanging[label].nodes] = False
        edges = self.edges[members]
        edges.data = edges.data * heard[edges.indices]
        scores = (2 * (edges @ self._smoothed) + own_row * self._own[members]) / (1 + 2 * edges.sum(1))[
            :, None
        ]
        margins = scores[:, column] - np.delete(scores, column, axis=1).max(1, initial=-1)
        ordered, ranks = np.sort(margins), np.full(self.count, np.nan)
        ranks[members] = (ordered.searchsorted(margins) + ordered.searchsorted(margins, "right") + 1) / 2
        return ranks

    @cached_property
    def carried(self) -> HangingNeighbours:
        """What each labelled node carries in the nodes that hang right on it."""
        links = self.host_of[self.senders] == self.receivers
        nodes, hosts = self.senders[links], self.receivers[links]
        columns = np.searchsorted(self.classes, self.y[hosts])
        leaning = self._own[nodes, columns] / (self._own.std(0)[columns] + 1e-12)
        labelled, rarity = self.y >= 0, self.traits[:, 0]
        usual = np.bincount(self.y[labelled], rarity[labelled]) / np.bincount(self.y[labelled]).clip(1)
        return HangingNeighbours(nodes, hosts, rarity[nodes] - usual[self.y[hosts]], leaning)

    def shared_columns(self, nodes: Array) -> Array:
        """The columns in which nearly all these nodes have a value that most nodes do not."""

        def shares(rows: csr_array) -> Array:
            unusual = (self.norms.centre[rows.indices] == 0) | (np.abs(self.norms.deviations(rows)) > 1.5)
            return np.bincount(rows.indices[unusual], minlength=rows.shape[1]) / rows.shape[0]

        return np.flatnonzero(
            shares(self.rows[nodes]) > np.maximum(0.7, (1 + shares(self.rows[:SAMPLE])) / 2)
        )

    def marks(self, nodes: Array) -> Array:
        return np.bincount(nodes, minlength=self.count) > 0

    def beside(self, nodes: Array) -> Array:
        """Marks the neighbours of the marked nodes."""
        return self.edges @ nodes.astype(np.float32) > 0

    def _hanging(self, label: int) -> Hanging:
        """Take the class out of the graph, and see which small parts touched only one of its nodes."""
        receivers, senders = self.receivers, self.senders
        removed = (self.y == label) & ~self.foreign
        removed &= ~((self.degree == 1) & self.beside(removed))  # a trigger node may have the label too
        from_removed, to_removed = removed[senders], removed[receivers]
        rest = _matrix(receivers, senders, ~(from_removed | to_removed), self.count)
        parts = connected_components(rest, connection="strong")[1]
        links = from_removed & ~to_removed
        lowest, highest = (
            np.full(self.count, self.count, senders.dtype),
            np.full(self.count, -1, senders.dtype),
        )
        np.minimum.at(lowest, parts[receivers[links]], senders[links])
        np.maximum.at(highest, parts[receivers[links]], senders[links])
        nodes = np.flatnonzero((lowest == highest)[parts] & (np.bincount(parts) <= _LARGEST_PART)[parts])
        return Hanging(nodes, lowest[parts[nodes]], parts[nodes])

    def _directions(self, labels: Array) -> Array:
        """[features, classes]: from the mean of all rows to that of each class."""
        groups = (np.flatnonzero((labels == label) & ~self.foreign) for label in self.classes)
        return np.stack([mean_row(self.unit[group]) - self.mean for group in groups], axis=1)

    def _class_scores(self, labels: Array) -> Array:
        """[nodes, classes]: how much each row resembles each class's mean, with the row itself left out."""
        directions = self._directions(labels)
        scores = self.unit @ directions - self.mean @ directions
        counted = np.flatnonzero((labels >= 0) & ~self.foreign)
        columns = np.searchsorted(self.classes, labels[counted])
        sizes = np.bincount(columns, minlength=len(self.classes))[columns]
        itself = 1 - 2 * (self.unit @ self.mean)[counted] + self.mean @ self.mean
        scores[counted, columns] = (sizes * scores[counted, columns] - itself) / np.maximum(sizes - 1, 1)
        return scores / (np.linalg.norm(directions, axis=0) + 1e-12) * ~self.foreign[:, None]


def degrees(data: NodeGraph) -> Array:
    """Without self-loops."""
    receivers, senders = data.edge_index.cpu().numpy()
    return np.bincount(receivers[receivers != senders], minlength=len(data))


def _matrix(receivers: Array, senders: Array, kept: Array, count: int) -> csr_array:
    offsets = np.concatenate([[0], np.bincount(receivers[kept], minlength=count).cumsum()])
    return csr_array((np.ones(offsets[-1], np.float32), senders[kept], offsets), shape=(count, count))
