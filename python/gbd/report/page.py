"""The report as one HTML page that needs no other file, no network and no script."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2

from gbd.experiments.folder import Record
from gbd.report.grids import common_names, differences_grid, results_grid
from gbd.report.summary import Table

Image = tuple[str, bytes]
"""A caption and an SVG file."""


def as_html(
    title: str,
    tables: Iterable[tuple[Table, Sequence[Image]]],
    triggers: Sequence[Image],
    records: Sequence[Record],
    failures: Sequence[Mapping[str, str]],
) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("page.html.jinja").read_text("utf-8"))
    versions = {
        f"{key.removeprefix('version.')} {value}": None
        for record in records
        for key, value in record.items()
        if key.startswith("version.")
    }
    return template.render(
        title=title,
        runs=len(records),
        versions=f"Made with {', '.join(versions)}." if versions else "",
        failures=failures,
        sections=[_section(table, images) for table, images in tables],
        triggers=_embedded(triggers),
    )


def _section(table: Table, images: Sequence[Image]) -> dict[str, Any]:
    return {
        "heading": table.title or "Results",
        "names": common_names(table),
        "results": results_grid(table),
        "differences": differences_grid(table),
        "common": table.common,
        "images": _embedded(images),
    }


def _embedded(images: Sequence[Image]) -> list[tuple[str, str]]:
    return [(text, base64.b64encode(svg).decode()) for text, svg in images]
