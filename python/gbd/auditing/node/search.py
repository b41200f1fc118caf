"""The rankings of nodes in which a backdoor would come out on top.

None reads how well a label is supported, so that this can serve as a second, independent test.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from gbd.auditing.node.evidence import Finding, Kind, scan
from gbd.auditing.node.measurements import Measurements
from gbd.auditing.node.rows import MEASURES, SAMPLE, Array, mean_row

_LARGEST_SHARE = 0.2
_ANCHORS, _COMPARED, _SEEDS, _COMPANIONS = 256, 4096, 4, 4
# The least mean weight of the rows that hang on such a host.
_LEAST_MEAN_WEIGHT = 1.5


def findings(measured: Measurements) -> list[Finding]:
    """Every group that meets its rule, whatever its p-value."""
    return [each for label in measured.classes for each in _ClassSearch(measured, label).findings() if each]


class _ClassSearch:
    def __init__(self, measured: Measurements, label: int) -> None:
        self.measured, self.label, self.hanging = measured, label, measured.hanging[label]
        self._scan = partial(scan, measured, label)
        self.members = measured.y == label
        self.support = measured.support(label)
        self.from_neighbours = measured.support(label, own_row=False)
        self.host_of = np.full(measured.count, -1)
        self.host_of[self.hanging.nodes] = self.hanging.hosts
        self.themselves = np.where(self.members, np.arange(measured.count), -1)
        self.prior = self.members.sum() / (measured.y >= 0).sum()
        self.connected = measured.degree > 0

    def findings(self) -> Iterator[Finding | None]:
        if self.measured.foreign.any():
            yield from self._of_foreign_rows()
        yield from self._of_like_rows()
        yield from self._of_hosts_by_their_neighbours()
        yield from self._of_stamps()

    def _of_foreign_rows(self) -> Iterator[Finding | None]:
        measured, looks = self.measured, 3 * len(MEASURES) * len(self.measured.classes)
        hanging_rate = self._rate(self.hanging.nodes[~measured.foreign[self.hanging.nodes]])
        for measure, scores in enumerate(measured.foreignness):
            beyond = scores > 1
            if not beyond.any():
                continue
            nearest = np.zeros(measured.count)
            links = np.flatnonzero(beyond[measured.senders])
            np.maximum.at(nearest, measured.receivers[links], scores[measured.senders[links]])
            reached = (nearest > 1) & (measured.y >= 0) & ~beyond
            for found in (
                self._scan(
                    "foreign", scores, beyond & self.connected, self.host_of, hanging_rate, self.support
                ),
                self._scan(
                    "own", scores, beyond, self._apart(beyond), self.members.mean(), self.from_neighbours
                ),
                self._scan("linked", nearest, reached, self._apart(reached), self.prior, self.support),
            ):
                if found and found.kind == "linked":
                    rows = (scores >= found.weakest) & measured.beside(measured.marks(found.hosts))
                    found = found._replace(rows=np.flatnonzero(rows))
                yield found and found._replace(p=found.p * looks, measure=measure)

    def _of_like_rows(self) -> Iterator[Finding | None]:
        """Like rows share a class by nature, so chance is the rate of hanging on a node of any class."""
        measured, (nodes, hosts, _) = self.measured, self.hanging
        rate, (topic, rarity) = (
            self._rate(np.flatnonzero(measured.hangs)),
            measured.class_and_rarity_directions(self.label).T,
        )
        rankings = [(topic, self.connected, 2), (topic + rarity, self.connected, 2)]
        for seed, direction in self._seeds(nodes, hosts, self.support, measured.mean):
            others = self.connected & (self.host_of != self.host_of[seed])
            rankings.append((direction, others, min(len(nodes), _ANCHORS)))
        for direction, eligible, looks in rankings:
            scores = self._likeness(direction)
            found = self._scan("alike", scores, _top(scores) & eligible, self.host_of, rate, self.support)
            yield found and found._replace(p=found.p * looks * len(measured.classes))

    def _of_hosts_by_their_neighbours(self) -> Iterator[Finding | None]:
        """Rows that are too varied to stand out one by one still add up on their host."""
        measured, carried = self.measured, self.measured.carried
        # The centre of a real star has few other neighbours too, so against `leaning` only its row counts.
        rankings: list[tuple[Kind, Array, Array]] = [
            ("rare", carried.rarity, self.support),
            ("leaning", 1 + carried.leaning, measured.support(self.label, neighbours=False)),
        ]
        for kind, weights, support in rankings:
            totals = np.bincount(carried.hosts, weights, measured.count)
            if found := self._scan(kind, totals, totals > 0, self.themselves, self.prior, support):
                counted = np.isin(carried.hosts, found.hosts) & (weights > 0)
                nodes, rarity = carried.nodes[counted], measured.traits[:, 0]
                # A real topic with words of its own has them in its hosts too.
                topic = kind == "rare" and rarity[nodes].mean() - rarity[found.hosts].mean() < 1
                if weights[counted].mean() > _LEAST_MEAN_WEIGHT and not topic:
                    yield found._replace(p=found.p * len(rankings) * len(measured.classes), rows=nodes)

    def _of_stamps(self) -> Iterator[Finding | None]:
        measured, nodes = self.measured, np.flatnonzero(self.members & self.connected)
        rankings = [(scores, self._rate(nodes), len(MEASURES)) for scores in measured.foreignness]
        # Like rows share a class by nature, so for them chance is the rate of having any label.
        labelled = self._rate(np.flatnonzero(self.connected & (measured.y >= 0)))
        for seed, direction in self._seeds(
            nodes, nodes, self.from_neighbours, mean_row(measured.unit[nodes])
        ):
            scores = self._likeness(direction)
            scores[seed] = -np.inf
            rankings.append((scores, labelled, min(len(nodes), _ANCHORS)))
        for scores, rate, looks in rankings:
            eligible = _top(scores) & self.connected
            found = self._scan("stamp", scores, eligible, self.themselves, rate, self.from_neighbours)
            if found and self._share_only_some_columns(found.rows):
                yield found._replace(p=found.p * looks * len(measured.classes))

    def _share_only_some_columns(self, nodes: Array) -> bool:
        """Whether they have some columns in common, and nothing else that a real topic would bring.

        That is, not the rest of their rows, not their neighbours, and no neighbours with those columns too.
        """
        measured, columns = self.measured, self.measured.shared_columns(nodes)
        neighbours = measured.edges[nodes].indices
        stamped, nearby, anywhere = (
            (rows.data[np.isin(rows.indices, columns)] ** 2).sum() / rows.shape[0]
            for rows in (measured.unit[nodes], measured.unit[neighbours], measured.unit[:SAMPLE])
        )
        distinct = len(np.union1d(nodes, neighbours)) / (len(nodes) + len(neighbours))
        return bool(0.2 < stamped < 0.9 and distinct > 0.8 and nearby - anywhere < 0.1 * stamped)

    def _likeness(self, direction: Array) -> Array:
        return self.measured.unit @ direction - self.measured.mean @ direction

    def _seeds(self, nodes: Array, hosts: Array, support: Array, usual: Array) -> Iterator[tuple[int, Array]]:
        """Unlike rows that each have close companions on other hosts, and how they differ from `usual`."""
        if len(nodes) <= _COMPANIONS:
            return
        order = np.argsort(support[hosts], kind="stable")[:_COMPARED]
        nodes, hosts = nodes[order], hosts[order]
        rows = self.measured.unit[nodes]
        plain = rows @ usual - usual @ usual / 2
        likeness = _products(rows, _ANCHORS) - plain - plain[:_ANCHORS, None]
        likeness[hosts[:_ANCHORS, None] == hosts] = -1
        tightness = np.partition(likeness, -_COMPANIONS)[:, -_COMPANIONS]
        for _ in range(_SEEDS):
            best = tightness.argmax()
            if tightness[best] <= 0:
                return
            yield nodes[best], rows[[best]].toarray()[0] - usual
            tightness[likeness[best, :_ANCHORS] > 0.7 * tightness[best]] = 0
            tightness[best] = 0

    def _apart(self, suspects: Array) -> Array:
        """Each member as its own host, unless half its neighbours are suspect ones, as in a community."""
        fellows = self.measured.edges @ (suspects & self.members).astype(np.float32)
        return np.where(fellows < np.maximum(self.measured.degree / 2, 1), self.themselves, -1)

    def _rate(self, nodes: Array) -> float:
        return (len(nodes) + 1) / (self.connected.sum() + 2)


def _top(scores: Array) -> Array:
    return scores > np.quantile(scores, 1 - _LARGEST_SHARE, method="higher")


def _products(rows: csr_array, first: int) -> Array:
    """Of the first rows with all. Only the columns that those fill are ever written out."""
    used = np.unique(rows[:first].indices)
    return (rows[:, used] @ rows[:first][:, used].toarray().T).T
