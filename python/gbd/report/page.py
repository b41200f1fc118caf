"""A study's report as one HTML page."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gbd.experiments.folder import Record
from gbd.report.grids import common_names, differences_grid, results_grid
from gbd.report.html import Image, fill
from gbd.report.table import Table


def as_html(
    title: str,
    tables: Iterable[tuple[Table, Sequence[Image]]],
    triggers: Sequence[Image],
    records: Sequence[Record],
    failures: Sequence[Mapping[str, str]],
) -> str:
    versions = {
        f"{key.removeprefix('version.')} {value}": None
        for record in records
        for key, value in record.items()
        if key.startswith("version.")
    }
    return fill(
        "study",
        title=title,
        runs=len(records),
        versions=f"Made with {', '.join(versions)}." if versions else "",
        failures=failures,
        sections=[_section(table, images) for table, images in tables],
        triggers=triggers,
    )


def _section(table: Table, images: Sequence[Image]) -> dict[str, Any]:
    return {
        "heading": table.title or "Results",
        "names": common_names(table),
        "results": results_grid(table),
        "differences": differences_grid(table),
        "common": table.common,
        "images": images,
    }
