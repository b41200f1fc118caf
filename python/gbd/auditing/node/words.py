"""A node audit's evidence, in words."""

from collections.abc import Sequence

from gbd.auditing.node.case import Case
from gbd.auditing.node.evidence import Finding
from gbd.auditing.node.rows import MEASURES

_SHOWN_COLUMNS = 10


def reasons(finding: Finding, class_names: Sequence[str]) -> dict[str, str]:
    """Why a host was named and, where the trigger has nodes of its own, why they were."""
    label, rows = f"class {class_names[finding.target]}", _rows(finding)
    if finding.overwrites:
        return {"host": f"it has features {rows}, and its neighbours do not suggest {label}"}
    return {
        "host": f"it is in {label}, like the other nodes that carry a suspected trigger",
        "trigger": f"it is part of a group of nodes, attached to {label}, with features {rows}",
    }


def summary(case: Case, class_names: Sequence[str]) -> str:
    if not case.findings:
        return (
            "No group of foreign or look-alike feature rows is tied to one class more than chance explains."
        )
    sentences = []
    for number, finding in enumerate(case.findings):
        hosts = f"{(case.hosts == number).sum()} nodes of class {class_names[finding.target]}"
        carry = "have" if finding.overwrites else "are attached to nodes with"
        doubt = "" if finding.kind == "foreign" else ", and fit that class worse than its other nodes"
        chance = "below 1e-12" if finding.p < 1e-12 else f"= {finding.p:.1g}"
        sentences.append(f"{hosts} {carry} features {_rows(finding)}{doubt} (p {chance}).")
    if len(columns := case.filter.columns.tolist()):
        listed = ", ".join(map(str, columns[:_SHOWN_COLUMNS])) + ", …" * (len(columns) > _SHOWN_COLUMNS)
        sentences.append(f"The trigger is in {len(columns)} feature columns, counted from 0: {listed}.")
    return " ".join(sentences)


def _rows(finding: Finding) -> str:
    if finding.kind == "stamp":
        return "that share one unusual pattern and little else"
    if finding.kind == "rare":
        return "that few other nodes have"
    if finding.kind == "leaning":
        return "that suit the class, unlike those of their hosts"
    if finding.measure is None:
        return "that resemble each other far more than ordinary rows do"
    return f"that stand far apart, with {MEASURES[finding.measure]} than ordinary rows"
