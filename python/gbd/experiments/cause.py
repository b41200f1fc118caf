"""Say in one line why something failed."""

import traceback
from collections.abc import Sequence
from pathlib import Path

from gbd._utils.printable import printable
from gbd._utils.user_files import is_installed
from gbd.errors import GbdError


def one_line(error: BaseException) -> str:
    """The cause of any error. One that is not gbd's own keeps its type, and its place in the user's code."""
    if isinstance(error, OSError) and error.strerror:
        return printable(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
    text = printable(" ".join(str(error).split()))
    if isinstance(error, GbdError):
        return text
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if each.filename.endswith(".py") and not is_installed(each.filename)]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {text}".removesuffix(": ") + place


def describe_failures(failures: Sequence[dict[str, str]], tracebacks: bool = False, prefix: str = "") -> str:
    """One line for each cause, with the first run that it struck."""
    by_cause: dict[str, list[dict[str, str]]] = {}
    for failure in failures:
        by_cause.setdefault(failure["cause"], []).append(failure)
    lines = []
    for cause, (first, *others) in by_cause.items():
        which = f"{len(others) + 1} runs failed (first: " if others else "1 run failed ("
        if tracebacks:
            lines.append(first["traceback"])
        lines.append(printable(f"{prefix}{which}{first['run']}): {cause}"))
    return "\n".join(lines)
