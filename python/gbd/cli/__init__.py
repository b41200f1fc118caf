"""The `gbd` command. Arguments are parsed, and refused, before torch is imported."""

import contextlib
import io
import json
import os
import sys
import traceback
from collections.abc import Sequence
from typing import TextIO

from gbd._utils.printable import printable, printable_lines
from gbd._utils.progress import working
from gbd.cli.answer import FAILED, INTERRUPTED
from gbd.cli.arguments import parse
from gbd.experiments.cause import describe_failures, one_line

_ERROR = "gbd: error: "


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        return _run(words)
    except KeyboardInterrupt:
        resumes = words[:1] in (["sweep"], ["reproduce"]) or (words[:1] == ["run"] and "--out" in words)
        _say(f"gbd: interrupted{'; the same command finishes the rest' if resumes else ''}", sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if "--traceback" in words:
            _say(traceback.format_exc().rstrip(), sys.stderr)
        _say(_ERROR + one_line(error), sys.stderr)
        return FAILED


def _run(words: list[str]) -> int:
    arguments = parse(words)
    # What a user's class prints stays out of the results.
    with working("Starting"), contextlib.redirect_stdout(sys.stderr):
        from gbd.cli import commands

        answer = getattr(commands, arguments.command)(arguments)
        output = json.dumps(answer.value, indent=2) if arguments.json else answer.text()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if output:
        _say(output, sys.stdout)
    for note in answer.notes:
        _say(printable(note), sys.stderr)
    if answer.failures:
        prefix = _ERROR if answer.status == FAILED else "gbd: warning: "
        _say(describe_failures(answer.failures, arguments.traceback, prefix), sys.stderr)
    return answer.status


def _say(text: str, stream: TextIO) -> None:
    """A reader that has seen enough, as `head` does, changes no exit status."""
    try:
        print(printable_lines(text), file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python would try again as it exits
        if not isinstance(error, BrokenPipeError):
            raise
