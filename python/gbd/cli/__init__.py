"""The `gbd` command. Arguments are parsed, and refused, before torch is imported."""

import contextlib
import io
import json
import os
import sys
from collections.abc import Sequence
from typing import TextIO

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
    except Exception as error:
        if "--traceback" in words:
            import traceback

            traceback.print_exc()
        _say(f"gbd: error: {one_line(error)}", sys.stderr)
        return _FAILED


def _run(words: list[str]) -> int:
    arguments = parse(words)
    from gbd.cli import commands

    with contextlib.redirect_stdout(sys.stderr):  # what a user's class prints stays out of the results
        answer = getattr(commands, arguments.command)(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if output := json.dumps(answer.value, indent=2) if arguments.json else answer.text():
        _say(output, sys.stdout)
    for note in answer.notes:
        _say(note, sys.stderr)
    if answer.failures:
        _say(describe_failures(answer.failures, arguments.traceback), sys.stderr)
    return _FAILED if answer.failures else answer.status


def _say(text: str, stream: TextIO) -> None:
    """A reader that has seen enough, as `head` does, changes no exit status."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
