"""Say in one line why something failed."""

from collections.abc import Sequence

from gbd.errors import GbdError


def one_line(error: BaseException) -> str:
    """The cause of any error as one line. Errors that are not gbd's own keep their type's name."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    text = " ".join(str(error).split())
    return text if isinstance(error, GbdError) else f"{type(error).__name__}: {text}".removesuffix(": ")


def describe_failures(failures: Sequence[dict[str, str]], tracebacks: bool = False) -> str:
    """One line for each cause, with the first run that it struck."""
    by_cause: dict[str, list[dict[str, str]]] = {}
    for failure in failures:
        by_cause.setdefault(failure["cause"], []).append(failure)
    lines = [f"{len(failures)} {'run' if len(failures) == 1 else 'runs'} failed:"]
    for cause, (first, *others) in by_cause.items():
        lines.append(f"  {first['run']}{f' (and {len(others)} more)' if others else ''}: {cause}")
        if tracebacks:
            lines.append(first["traceback"])
    return "\n".join(lines)
