"""What a guard changed, as text, as JSON and as CSV."""

from typing import Any

from gbd._utils.printable import printable
from gbd.data import Graphs
from gbd.methods.filtering import Change
from gbd.report.audit import NO_IDS
from gbd.report.grids import Grid
from gbd.report.sheets import as_csv
from gbd.report.text import as_plain

_PRINTED_CHANGES = 20


def as_json(data: Graphs, changes: list[Change]) -> dict[str, Any]:
    return {
        "data": data.name,
        "task": data.task,
        "edges_cut": _count(changes, "cut"),
        "values_overwritten": _count(changes, "overwritten"),
        "changes": [change._asdict() for change in changes],
    }


def as_text(data: Graphs, changes: list[Change]) -> str:
    if not changes:
        return printable(f"{data.name}: the guard changed nothing")
    caption = (
        f"{data.name}: edges cut: {_count(changes, 'cut'):,}, "
        f"values overwritten: {_count(changes, 'overwritten'):,}"
    )
    if len(changes) > _PRINTED_CHANGES:
        caption += f". The first {_PRINTED_CHANGES}:"
    shown = [change._asdict() for change in changes[:_PRINTED_CHANGES]]
    header = [key for key in Change._fields if any(change[key] is not None for change in shown)]
    lines = [
        ["" if change[key] is None else printable(str(change[key])) for key in header] for change in shown
    ]
    return as_plain(Grid(caption, header, lines, len(header), [NO_IDS] if data.ids is None else []))


def changes_csv(changes: list[Change]) -> bytes:
    return as_csv((change._asdict() for change in changes), Change._fields).encode()


def _count(changes: list[Change], action: str) -> int:
    return sum(change.action == action for change in changes)
