"""gbd audit."""

from argparse import Namespace
from pathlib import Path

import gbd
from gbd.cli.commands import Answer, load_data
from gbd.errors import SettingError
from gbd.report.audit import as_text, write_files, write_suspects

_FOUND = 1


def audit(arguments: Namespace) -> Answer:
    if arguments.format and not arguments.clean:
        raise SettingError("--format is that of the cleaned copy, so it needs --clean")
    data, notes = load_data(arguments), []
    out = arguments.out and Path(arguments.out).expanduser().resolve()
    clean = arguments.clean and Path(arguments.clean).expanduser().resolve()
    for name, folder in (("the data", data.origin), ("the cleaned copy", clean)):
        if out and folder and out.is_relative_to(Path(folder).resolve()):
            raise SettingError(f"--out must be outside {name}, which is {folder}")
    findings = gbd.audit(data, seed=arguments.seed)
    if clean:
        gbd.save(findings.cleaned, clean, arguments.format)
        write_suspects(findings, removed := clean.with_name(f"{clean.name}.removed.csv"))
        notes.append(f"Wrote {clean}. Its changes, {len(findings.suspects)} in all, are listed in {removed}.")
    if out:
        notes.append(f"Wrote {write_files(findings, out)}, with the scores, suspects and guard beside it.")
    status = _FOUND if findings.verdict == "suspicious" else 0
    return Answer(findings.to_json(), lambda: as_text(findings), [*data.notes, *notes], status=status)
