"""What the scripts that write the results pages share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

HERE = Path(__file__).parent


def markdown(headings: Sequence[str], lines: Iterable[Iterable[Any]]) -> str:
    return "\n".join(
        f"| {' | '.join(map(str, line))} |" for line in [headings, ["---"] * len(headings), *lines]
    )


def percent(value: float, sign: str = "", digits: int = 1) -> str:
    return f"{round(100 * value, digits) + 0.0:{sign}.{digits}f}".replace("-", "−")


def render(template: str, **values: Any) -> str:
    """Fill in a template beside this file."""
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    return environment.from_string((HERE / template).read_text(encoding="utf-8")).render(**values)


def write_page(name: str, template: str, **values: Any) -> None:
    (HERE.parent / name).write_text(render(template, **values), encoding="utf-8")
