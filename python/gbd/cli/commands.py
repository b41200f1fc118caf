"""The commands. Each imports only what it needs, and returns its answer for `main` to print."""

import os
import shlex
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gbd import experiments
from gbd.experiments import options, presets
from gbd.experiments.cause import describe_failures
from gbd.experiments.study import read_study


@dataclass(frozen=True)
class Answer:
    value: Any
    """For --json."""
    text: Callable[[], str]
    notes: Sequence[str] = ()
    """For standard error."""
    failures: Sequence[dict[str, str]] = ()
    status: int = 0


def demo(arguments: Namespace) -> Answer:
    from gbd.experiments.demo import DEMO, NOTICE

    print(NOTICE + "\n" if arguments.json else "Running two studies on synthetic data...\n", flush=True)
    answer = _carry_out(experiments.Sweep(DEMO, out=arguments.out), with_report=bool(arguments.out))
    return replace(answer, text=lambda: f"{answer.text()}\n\n{NOTICE}")


def load_data(arguments: Namespace) -> Any:
    from gbd.data import load

    loading = {key: value for key in options.LOADING if (value := getattr(arguments, key))}
    return load(arguments.data, **loading)


def audit(arguments: Namespace) -> Answer:
    from gbd.cli import audit

    return audit.audit(arguments)


def info(arguments: Namespace) -> Answer:
    from gbd.data import describe

    facts = describe(load_data(arguments))

    def text() -> str:
        from gbd.report.text import as_facts

        return as_facts(facts)

    return Answer(facts, text)


def run(arguments: Namespace) -> Answer:
    return _start(experiments.Sweep(arguments.config), arguments)


def sweep(arguments: Namespace) -> Answer:
    out = read_study(arguments.file).get("out", os.path.join("results", Path(arguments.file).stem))
    return _start(experiments.Sweep(arguments.file, **{"out": out, **arguments.config}), arguments)


def reproduce(arguments: Namespace) -> Answer:
    if arguments.preset is None:
        titles = {name: preset.title for name, preset in presets.available().items()}
        width = max(map(len, titles))
        return Answer(
            titles, lambda: "\n".join(f"{name:<{width}}  {title}" for name, title in titles.items())
        )
    preset = presets.find(arguments.preset)
    config = {"out": os.path.join("results", preset.name), **arguments.config}
    return _start(experiments.Sweep(preset, quick=arguments.quick, **config), arguments, with_report=True)


def report(arguments: Namespace) -> Answer:
    from gbd.report import Report

    made = Report(arguments.folder)
    notes = [f"Warning: {describe_failures(made.failures, arguments.traceback)}"] if made.failures else []
    if outdated := experiments.Folder(arguments.folder).outdated():
        notes.append(f"Records left out because their data or code has changed since: {outdated}.")
    if arguments.out or not arguments.json:
        page = made.write(arguments.out or Path(arguments.folder, "report"), arguments.plots)
        notes.append(_written(page))
    return Answer(made.records, made.__str__, notes)


def export(arguments: Namespace) -> Answer:
    from gbd import attacks
    from gbd.experiments.plugins import import_class

    if arguments.attack and ":" in arguments.attack:
        import_class(arguments.attack, Path.cwd())
    files = experiments.export(attacks.load(arguments.file), arguments.out, arguments.format)
    return Answer([str(file) for file in files], lambda: "\n".join(map(str, files)))


def _start(study: "experiments.Sweep", arguments: Namespace, with_report: bool = False) -> Answer:
    if not arguments.dry_run:
        return _carry_out(study, with_report)
    from gbd.report.grids import work_grid
    from gbd.report.text import as_plain

    work = study.work()
    return Answer(work, lambda: as_plain(work_grid(work)))


def _carry_out(study: "experiments.Sweep", with_report: bool) -> Answer:
    results = study.run()
    from gbd.report import Report

    notes = []
    if results.reused:
        notes.append(f"Runs that were already finished: {results.reused}.")
    if study.out and results.outcomes and with_report:
        notes.append(_written(Report(study.out).write(Path(study.out, "report"))))
    elif study.out and results.outcomes:
        notes.append(f"For plots, CSV, LaTeX and HTML: gbd report {shlex.quote(study.out)}")
    return Answer(results.records, lambda: str(Report(results)), notes, results.failures)


def _written(page: Path) -> str:
    return f"Wrote {page}, with CSV, LaTeX and plots beside it."
