"""Fill in an HTML page that needs no other file, no network and no script."""

import base64
from typing import Any

import jinja2

from gbd._utils.printable import printable_lines

Image = tuple[str, bytes]
"""A caption and an SVG file."""


def fill(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gbd.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return printable_lines(environment.get_template(f"{template}.html.jinja").render(values))
