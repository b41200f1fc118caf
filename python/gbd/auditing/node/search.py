"""The rankings of nodes in which a backdoor would come out on top.

None reads how well a label is supported, so that this can serve as a second, independent test.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from gbd.auditing.node.evidence import Finding, Kind, scan
from gbd.auditing.node.measurements import Scene
from gbd.auditing.node.rows import MEASURES, SAMPLE, Array, mean_row

_LARGEST_SHARE = 0.2
_ANCHORS, _COMPARED, _SEEDS, _COMPANIONS = 256, 4096, 4, 4
# The least mean weight of the rows that laden hosts carry.
_LEAST_LOAD = 1.5


def findings(scene: Scene) -> list[Finding]:
    """Every group that meets its rule, whatever its p-value."""
    return [each for label in scene.classes for each in _ClassSearch(scene, label).findings() if each]


class _ClassSearch:
    def __init__(self, scene: Scene, label: int) -> None:
        self.scene, self.label, self.hanging = scene, label, scene.hanging[label]
        self._scan = partial(scan, scene, label)
        self.members = scene.y == label
        self.support = scene.support(label)
        self.from_neighbours = scene.support(label, own_row=False)
        self.host_of = np.full(scene.count, -1)
        self.host_of[self.hanging.nodes] = self.hanging.hosts
        self.themselves = np.where(self.members, np.arange(scene.count), -1)
        self.prior = self.members.sum() / (scene.y >= 0).sum()
        self.connected = scene.degree > 0

    def findings(self) -> Iterator[Finding | None]:
        if self.scene.foreign.any():
            yield from self._of_foreign_rows()
        yield from self._of_like_rows()
        yield from self._of_laden_hosts()
        yield from self._of_stamps()

    def _of_foreign_rows(self) -> Iterator[Finding | None]:
        scene, looks = self.scene, 3 * len(MEASURES) * len(self.scene.classes)
        hanging_rate = self._rate(self.hanging.nodes[~scene.foreign[self.hanging.nodes]])
        for measure, scores in enumerate(scene.foreignness):
            beyond = scores > 1
            if not beyond.any():
                continue
            nearest = np.zeros(scene.count)
            links = np.flatnonzero(beyond[scene.senders])
            np.maximum.at(nearest, scene.receivers[links], scores[scene.senders[links]])
            reached = (nearest > 1) & (scene.y >= 0) & ~beyond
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
                    rows = (scores >= found.weakest) & scene.beside(scene.marks(found.hosts))
                    found = found._replace(rows=np.flatnonzero(rows))
                yield found and found._replace(p=found.p * looks, measure=measure)

    def _of_like_rows(self) -> Iterator[Finding | None]:
        """Like rows share a class by nature, so chance is the rate of hanging on a node of any class."""
        scene, (nodes, hosts, _) = self.scene, self.hanging
        rate, (topic, rarity) = self._rate(np.flatnonzero(scene.hangs)), scene.bearings(self.label).T
        rankings = [(topic, self.connected, 2), (topic + rarity, self.connected, 2)]
        for seed, direction in self._seeds(nodes, hosts, self.support, scene.mean):
            others = self.connected & (self.host_of != self.host_of[seed])
            rankings.append((direction, others, min(len(nodes), _ANCHORS)))
        for direction, eligible, looks in rankings:
            scores = self._likeness(direction)
            found = self._scan("alike", scores, _top(scores) & eligible, self.host_of, rate, self.support)
            yield found and found._replace(p=found.p * looks * len(scene.classes))

    def _of_laden_hosts(self) -> Iterator[Finding | None]:
        """Rows that are too varied to stand out one by one still add up on their host."""
        scene, loads = self.scene, self.scene.loads
        # The centre of a real star has few other neighbours too, so against `leaning` only its row counts.
        rankings: list[tuple[Kind, Array, Array]] = [
            ("rare", loads.rarity, self.support),
            ("leaning", 1 + loads.leaning, scene.support(self.label, neighbours=False)),
        ]
        for kind, weights, support in rankings:
            totals = np.bincount(loads.hosts, weights, scene.count)
            if found := self._scan(kind, totals, totals > 0, self.themselves, self.prior, support):
                carried = np.isin(loads.hosts, found.hosts) & (weights > 0)
                nodes, rarity = loads.nodes[carried], scene.traits[:, 0]
                # A real topic with words of its own has them in its hosts too.
                topic = kind == "rare" and rarity[nodes].mean() - rarity[found.hosts].mean() < 1
                if weights[carried].mean() > _LEAST_LOAD and not topic:
                    yield found._replace(p=found.p * len(rankings) * len(scene.classes), rows=nodes)

    def _of_stamps(self) -> Iterator[Finding | None]:
        scene, nodes = self.scene, np.flatnonzero(self.members & self.connected)
        rankings = [(scores, self._rate(nodes), len(MEASURES)) for scores in scene.foreignness]
        # Like rows share a class by nature, so for them chance is the rate of having any label.
        labelled = self._rate(np.flatnonzero(self.connected & (scene.y >= 0)))
        for seed, direction in self._seeds(nodes, nodes, self.from_neighbours, mean_row(scene.unit[nodes])):
            scores = self._likeness(direction)
            scores[seed] = -np.inf
            rankings.append((scores, labelled, min(len(nodes), _ANCHORS)))
        for scores, rate, looks in rankings:
            eligible = _top(scores) & self.connected
            found = self._scan("stamp", scores, eligible, self.themselves, rate, self.from_neighbours)
            if found and self._are_strangers(found.rows):
                yield found._replace(p=found.p * looks * len(scene.classes))

    def _are_strangers(self, nodes: Array) -> bool:
        """Whether they have some columns in common, and nothing else that a real topic would bring.

        That is, not the rest of their rows, not their neighbours, and no neighbours with those columns too.
        """
        scene, columns = self.scene, self.scene.shared_columns(nodes)
        neighbours = scene.edges[nodes].indices
        stamped, nearby, anywhere = (
            (rows.data[np.isin(rows.indices, columns)] ** 2).sum() / rows.shape[0]
            for rows in (scene.unit[nodes], scene.unit[neighbours], scene.unit[:SAMPLE])
        )
        distinct = len(np.union1d(nodes, neighbours)) / (len(nodes) + len(neighbours))
        return bool(0.2 < stamped < 0.9 and distinct > 0.8 and nearby - anywhere < 0.1 * stamped)

    def _likeness(self, direction: Array) -> Array:
        return self.scene.unit @ direction - self.scene.mean @ direction

    def _seeds(self, nodes: Array, hosts: Array, support: Array, usual: Array) -> Iterator[tuple[int, Array]]:
        """Unlike rows that each have close companions on other hosts, and how they differ from `usual`."""
        if len(nodes) <= _COMPANIONS:
            return
        order = np.argsort(support[hosts], kind="stable")[:_COMPARED]
        nodes, hosts = nodes[order], hosts[order]
        rows = self.scene.unit[nodes]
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
        fellows = self.scene.edges @ (suspects & self.members).astype(np.float32)
        return np.where(fellows < np.maximum(self.scene.degree / 2, 1), self.themselves, -1)

    def _rate(self, nodes: Array) -> float:
        return (len(nodes) + 1) / (self.connected.sum() + 2)


def _top(scores: Array) -> Array:
    return scores > np.quantile(scores, 1 - _LARGEST_SHARE, method="higher")


def _products(rows: csr_array, first: int) -> Array:
    """Of the first rows with all. Only the columns that those fill are ever written out."""
    used = np.unique(rows[:first].indices)
    return (rows[:, used] @ rows[:first][:, used].toarray().T).T
