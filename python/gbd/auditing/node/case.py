"""From significant groups to the whole case: every trigger node, every host, and the filter."""

from typing import NamedTuple

import numpy as np

from gbd.auditing.node.evidence import LEVEL, RULES, Finding
from gbd.auditing.node.filter import RowFilter
from gbd.auditing.node.measurements import Measurements
from gbd.auditing.node.rows import Array
from gbd.auditing.node.search import findings

_ROUNDS = 3
# As shares of the triggers' median score: a row that makes its node a host, and one that follows on a host.
_CLEAR, _FAINT = 0.7, 0.4


class Case(NamedTuple):
    findings: list[Finding]
    filter: RowFilter
    scores: Array
    triggers: Array
    """For each node, the finding by which it is a trigger node, or -1."""
    hosts: Array
    """For each node, the finding by which it is a host, or -1."""


def build_case(measured: Measurements) -> Case:
    accepted: list[Finding] = []
    planted = np.zeros(measured.count, bool)
    for finding in sorted(findings(measured), key=_clearest_first):
        if finding.p <= LEVEL and _is_new(measured, finding, planted):
            accepted.append(finding := _grown(measured, finding, planted))
            planted |= _planted(measured, finding)
    accepted.sort(key=lambda finding: finding.p)

    row_filter = RowFilter.fitted(measured, accepted, planted)
    scores, (triggers, hosts) = (
        row_filter.suspicion(measured.rows, measured.degree),
        np.full((2, measured.count), -1),
    )
    for number, finding in reversed(list(enumerate(accepted))):
        marked = _planted(measured, finding)
        if finding.overwrites:
            hosts[marked & (measured.y == finding.target)] = number
            continue
        triggers[marked] = number
        hosts[measured.beside(marked) & (measured.y == finding.target) & ~marked] = number

    # Whatever was named for its place scores as the weakest row that was named for itself.
    if accepted:
        least = max(1.0, min(scores[finding.rows].min() for finding in accepted))
        scores = np.where((triggers >= 0) | (hosts >= 0), np.maximum(scores, least), scores)
    links = (hosts[measured.receivers] >= 0) & (triggers[measured.senders] >= 0)
    np.maximum.at(scores, measured.receivers[links], scores[measured.senders[links]])
    return Case(accepted, row_filter, scores, triggers, hosts)


def _is_new(measured: Measurements, finding: Finding, planted: Array) -> bool:
    """A host is explained by any trigger on it, and would otherwise give up its real leaves next."""
    if finding.kind in ("rare", "leaning") and measured.beside(planted)[finding.hosts].mean() >= 0.5:
        return False
    return bool(planted[finding.rows].mean() < 0.5)


def _clearest_first(finding: Finding) -> tuple[int, float]:
    """One backdoor tops many rankings. The one that sets it furthest apart names the fewest bystanders."""
    if finding.measure is None:
        return len(RULES) + (finding.kind == "leaning"), finding.p
    return list(RULES).index(finding.kind), -finding.weakest


def _grown(measured: Measurements, finding: Finding, known: Array) -> Finding:
    """The top of a ranking is only part of a backdoor. Its filter finds the rest, in like places."""
    if finding.kind == "linked":
        return finding
    places = measured.y == finding.target
    if not finding.overwrites:
        places = measured.beside(places) & measured.marks(measured.hanging[finding.target].nodes)
        finding = finding._replace(rows=np.flatnonzero(_planted(measured, finding) & places))
    if finding.measure is not None:
        places &= measured.foreign if finding.overwrites else measured.foreignness[finding.measure] > 1
    places = np.flatnonzero(places & ~known)
    for _ in range(_ROUNDS):
        row_filter = RowFilter.fitted(measured, [finding], known | _planted(measured, finding))
        scores = row_filter.suspicion(measured.rows[places], np.zeros(len(places)))
        if finding.measure is None:
            caught = _like_triggers(measured, finding, places, scores)
        else:
            caught = places[scores > 1]
        if finding.measure is not None or 2 * len(caught) < len(finding.rows):
            caught = np.union1d(finding.rows, caught)
        if np.array_equal(caught, finding.rows):
            break
        finding = finding._replace(rows=caught)
    return finding


def _like_triggers(measured: Measurements, finding: Finding, places: Array, scores: Array) -> Array:
    """Where triggers look like real rows, the filter's cut-off would name too many real ones."""
    named = scores[np.isin(places, finding.rows)]
    if not len(named):
        return finding.rows
    middle, hosts = np.median(named), places if finding.overwrites else measured.host_of[places]
    clear = np.union1d(finding.hosts, hosts[scores > max(1, _CLEAR * middle)])
    return places[np.isin(hosts, clear) & (scores > _FAINT * middle)]


def _planted(measured: Measurements, finding: Finding) -> Array:
    """Marks a finding's rows, those as foreign as they are, and the whole of each hanging part among them."""
    marked = measured.marks(finding.rows)
    if finding.measure is not None:
        marked |= measured.foreignness[finding.measure] >= finding.weakest
    if not finding.overwrites:
        nodes, _, parts = measured.hanging[finding.target]
        marked[nodes[np.isin(parts, parts[marked[nodes]])]] = True
        # Generators often leave some of a trigger's nodes without any edge.
        usual = measured.foreignness[:, ~marked & (measured.degree > 0)].max(1, initial=1, keepdims=True)
        marked |= (measured.degree == 0) & (measured.foreignness > 2 * usual).any(0)
    return marked
