"""Look for a group of rows that is tied to one class in a way that chance does not explain.

Nodes are ranked without regard to how well their labels are supported: by a measure of foreignness, or by
likeness to one row. Each top part of a ranking then faces two tests. Is it concentrated on hosts of one
class? And do those hosts fit their label worse than the rest of the class?
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import bdtrc

from gbd.defenses.audit.node_rows import MEASURES, SAMPLE, Array, mean_row
from gbd.defenses.audit.node_scene import Scene, contradiction

Kind = Literal["foreign", "own", "linked", "alike", "stamp"]

# For each of four families of rankings: by foreignness, by a class's direction, and by likeness to a hanging
# row or to a labelled one.
LEVEL = 1e-3
_LARGEST_SHARE = 0.2
_RIVALS = 10
_ANCHORS, _COMPARED, _SEEDS, _COMPANIONS = 256, 4096, 4, 4
# The top parts of one ranking overlap, and count as this many independent tests.
_TESTS_IN_A_RANKING = 5


class Rule(NamedTuple):
    """What a kind of group must show besides its p-value, since with many nodes any quirk is significant."""

    purity: float
    """The least share of the group that belongs to a host."""
    effect: float
    """The least chance that a host has less support than another node of its class,"""
    doubt: float
    """and the largest p-value of that."""


RULES: dict[Kind, Rule] = {
    "foreign": Rule(0.5, 0.0, 1.0),  # foreign rows that hang on the hosts, whose labels may be true
    "own": Rule(0.7, 0.6, 0.05),  # the hosts' own rows are foreign
    "linked": Rule(0.5, 0.75, 0.001),  # foreign rows beside the hosts, with other neighbours too
    "alike": Rule(0.7, 0.65, 0.05),  # ordinary rows that resemble each other, and hang on the hosts
    "stamp": Rule(0.8, 0.75, 0.01),  # the hosts' own rows are ordinary, but share a pattern
}


class Finding(NamedTuple):
    p: float
    """After the correction for all that was tried."""
    kind: Kind
    target: int
    rows: Array
    """The nodes whose rows give it away."""
    hosts: Array
    measure: int | None
    """The ranking, if it was one of the `MEASURES`."""
    weakest: float
    """The lowest score in the group."""

    @property
    def overwrites(self) -> bool:
        """Whether the trigger is in the hosts' own rows."""
        return self.kind in ("own", "stamp")


def findings(scene: Scene) -> list[Finding]:
    """Every group that meets its rule, whatever its p-value."""
    return [each for label in scene.classes for each in _ClassSearch(scene, label).findings() if each]


class _ClassSearch:
    def __init__(self, scene: Scene, label: int) -> None:
        self.scene, self.label, self.hanging = scene, label, scene.hanging[label]
        self.members = scene.y == label
        self.support = scene.support(label, own_row=True)
        self.from_neighbours = scene.support(label, own_row=False)
        self.host_of = np.full(scene.count, -1)
        self.host_of[self.hanging.nodes] = self.hanging.hosts
        self.connected = scene.degree > 0

    def findings(self) -> Iterator[Finding | None]:
        if self.scene.foreign.any():
            yield from self._of_foreign_rows()
        yield from self._of_like_rows()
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
            prior = self.members.sum() / (scene.y >= 0).sum()
            for found in (
                self._scan(
                    "foreign", scores, beyond & self.connected, self.host_of, hanging_rate, self.support
                ),
                self._scan(
                    "own", scores, beyond, self._apart(beyond), self.members.mean(), self.from_neighbours
                ),
                self._scan("linked", nearest, reached, self._apart(reached), prior, self.support),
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
            scores, top = self._likeness(direction)
            found = self._scan("alike", scores, top & eligible, self.host_of, rate, self.support)
            yield found and found._replace(p=found.p * looks * len(scene.classes))

    def _of_stamps(self) -> Iterator[Finding | None]:
        scene, nodes = self.scene, np.flatnonzero(self.members & self.connected)
        rate, looks = self._rate(np.flatnonzero(self.connected & (scene.y >= 0))), min(len(nodes), _ANCHORS)
        themselves = np.where(self.members, np.arange(scene.count), -1)
        for seed, direction in self._seeds(nodes, nodes, self.from_neighbours, mean_row(scene.unit[nodes])):
            scores, top = self._likeness(direction)
            top[seed] = False
            found = self._scan("stamp", scores, top & self.connected, themselves, rate, self.from_neighbours)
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

    def _likeness(self, direction: Array) -> tuple[Array, Array]:
        scores = self.scene.unit @ direction - self.scene.mean @ direction
        return scores, scores > np.quantile(scores, 1 - _LARGEST_SHARE)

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
        """Each member as its own host, unless it is beside a suspect one: a community is no coincidence."""
        alone = self.members & ~self.scene.beside(suspects & self.members)
        return np.where(alone, np.arange(self.scene.count), -1)

    def _rate(self, nodes: Array) -> float:
        return (len(nodes) + 1) / (self.connected.sum() + 2)

    def _scan(
        self, kind: Kind, scores: Array, eligible: Array, host_of: Array, rate: float, support: Array
    ) -> Finding | None:
        """The most significant top part of a ranking. The rows of one host count as one trial."""
        ranked = np.flatnonzero(eligible)
        ranked = ranked[np.argsort(-scores[ranked], kind="stable")]
        hosts, falling = host_of[ranked], -scores[ranked]
        firsts = np.sort(np.unique(hosts, return_index=True)[1])
        firsts = firsts[hosts[firsts] >= 0]
        ends = falling.searchsorted(falling[firsts], "right")  # equal scores stay together
        hits = firsts.searchsorted(ends)
        trials = hits + np.cumsum(hosts < 0)[ends - 1]
        effect, doubt = (each[hits - 1] for each in contradiction(support[hosts[firsts]], self.members.sum()))

        rule = RULES[kind]
        met = np.flatnonzero((hits >= rule.purity * trials) & (effect >= rule.effect) & (doubt <= rule.doubt))
        if not len(met):
            return None
        # If the rows that come next are leaves too, of other nodes, then it is in their nature to hang.
        rivals = ranked[hosts < 0][:_RIVALS]
        leaves = (self.scene.hangs[rivals] | (self.scene.degree[rivals] == 1)).sum()
        rate = max(rate, self.members.mean() * leaves / _RIVALS)
        product = np.maximum(bdtrc(hits[met] - 1, trials[met], rate) * doubt[met], 1e-300)
        best = len(met) - 1 - product[::-1].argmin()
        p = product[best] * (1 - np.log(product[best]))  # Fisher's combination of the two
        rows = ranked[: ends[met[best]]]
        rows = rows[host_of[rows] >= 0]
        rows = rows[scores[rows] >= min(scores[rows[0]], np.median(scores[rows]) / 2)]  # drop stragglers
        weakest = float(scores[rows[-1]])
        return Finding(
            p * _TESTS_IN_A_RANKING, kind, self.label, rows, np.unique(host_of[rows]), None, weakest
        )


def _products(rows: csr_array, first: int) -> Array:
    """Of the first rows with all. Only the columns that those fill are ever written out."""
    used = np.unique(rows[:first].indices)
    return (rows[:, used] @ rows[:first][:, used].toarray().T).T
