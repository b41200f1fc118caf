"""The `gbd` command. Arguments are parsed, and refused, before torch is imported."""

import contextlib
import io
import json
import os
import sys
from collections.abc import Sequence

from gbd.cli.arguments import parse
from gbd.experiments.cause import describe_failures, one_line

_FAILED = 2
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        return _run(words)
    except KeyboardInterrupt:
        print("gbd: interrupted; with --out, the same command finishes the rest", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if "--traceback" in words:
            import traceback

            traceback.print_exc()
        print(f"gbd: error: {one_line(error)}", file=sys.stderr)
        return _FAILED


def _run(words: list[str]) -> int:
    arguments = parse(words)
    from gbd.cli import commands

    with contextlib.redirect_stdout(sys.stderr):  # what a user's class prints stays out of the results
        answer = getattr(commands, arguments.command)(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if output := json.dumps(answer.value, indent=2) if arguments.json else answer.text():
        print(output, flush=True)
    for note in answer.notes:
        print(note, file=sys.stderr)
    if answer.failures:
        print(describe_failures(answer.failures, arguments.traceback), file=sys.stderr)
    return _FAILED if answer.failures else answer.status
