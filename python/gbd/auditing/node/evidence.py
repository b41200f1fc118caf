"""The two tests that each top part of a ranking of nodes faces.

Is it concentrated on hosts of one class? And do those hosts fit their label worse than the rest of the class?
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import bdtrc, ndtr

from gbd.auditing.node.measurements import Measurements
from gbd.auditing.node.rows import Array

Kind = Literal["foreign", "own", "linked", "alike", "rare", "leaning", "stamp"]

LEVEL = 1e-3
"""The largest p-value that counts, for each family of rankings."""
_RIVALS = 10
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
    "rare": Rule(0.6, 0.65, 0.05),  # hosts that carry rows of rare features
    "leaning": Rule(0.6, 0.7, 0.001),  # hosts that carry rows like their class, while their own are not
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


def scan(
    measured: Measurements,
    label: int,
    kind: Kind,
    scores: Array,
    eligible: Array,
    host_of: Array,
    rate: float,
    support: Array,
) -> Finding | None:
    """The most significant top part of a ranking by `scores`. The rows of one host count as one trial.

    `host_of` is -1 for a row that has no host in the class, and `rate` is the chance that it has one.
    """
    members, ranked = measured.y == label, np.flatnonzero(eligible)
    ranked = ranked[np.argsort(-scores[ranked], kind="stable")]
    hosts, falling = host_of[ranked], -scores[ranked]
    firsts = np.sort(np.unique(hosts, return_index=True)[1])
    firsts = firsts[hosts[firsts] >= 0]
    ends = falling.searchsorted(falling[firsts], "right")  # equal scores stay together
    hits = firsts.searchsorted(ends)
    trials = hits + np.cumsum(hosts < 0)[ends - 1]
    effect, doubt = (each[hits - 1] for each in contradiction(support[hosts[firsts]], members.sum()))

    rule = RULES[kind]
    met = np.flatnonzero((hits >= rule.purity * trials) & (effect >= rule.effect) & (doubt <= rule.doubt))
    if not len(met):
        return None
    # If the rows that come next are leaves too, of other nodes, then it is in their nature to hang.
    rivals = ranked[hosts < 0][:_RIVALS]
    leaves = (measured.hangs[rivals] | (measured.degree[rivals] == 1)).sum()
    rate = max(rate, members.mean() * leaves / _RIVALS)
    product = np.maximum(bdtrc(hits[met] - 1, trials[met], rate) * doubt[met], 1e-300)
    best = len(met) - 1 - product[::-1].argmin()
    p = product[best] * (1 - np.log(product[best]))  # Fisher's combination of the two
    rows = ranked[: ends[met[best]]]
    rows = rows[host_of[rows] >= 0]
    rows = rows[scores[rows] >= min(scores[rows[0]], np.median(scores[rows]) / 2)]  # drop stragglers
    weakest = float(scores[rows[-1]])
    return Finding(p * _TESTS_IN_A_RANKING, kind, label, rows, np.unique(host_of[rows]), None, weakest)


def contradiction(ranks: Array, members: int) -> tuple[Array, Array]:
    """For each prefix of these ranks within a class: the chance that one of it has less support than one of
    the rest, and the p-value of that (Mann and Whitney's test).
    """
    count = np.arange(1, len(ranks) + 1)
    pairs = np.maximum(count * (members - count), 1)
    shortfall = count * (members + 1) / 2 - np.cumsum(ranks)
    return 0.5 + shortfall / pairs, ndtr(-shortfall / np.sqrt(pairs * (members + 1) / 12))
