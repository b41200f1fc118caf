"""A study's report, in each of its forms."""

import os
import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gbd import experiments
from gbd._utils.progress import working
from gbd.archive import ledger
from gbd.errors import DataError, SettingError
from gbd.experiments.folder import Folder, Record
from gbd.report.grids import differences_grid, results_grid
from gbd.report.latex import as_latex
from gbd.report.sheets import as_csv, difference_lines, summary_lines
from gbd.report.summary import summarize
from gbd.report.table import Table
from gbd.report.text import as_plain

if TYPE_CHECKING:
    from gbd.report.figures import Plot

_MOST_PRINTED_DIFFERENCES = 24


class Report:
    """The report of a folder of records, or of what `gbd.experiments.sweep` returned."""

    tables: list[Table]
    """One for each preset, and one for all other runs."""
    records: list[Record]
    """Every finished run."""
    failures: list[dict[str, str]]
    """The runs that failed, which the tables lack."""

    def __init__(self, source: "str | PathLike[str] | experiments.Results") -> None:
        if isinstance(source, str | PathLike):
            folder = Folder(source)
            outcomes, sections = dict(folder.outcomes()), folder.index()["sections"]
            self.title, self.failures = folder.path.resolve().name, folder.failures()
        elif isinstance(source, experiments.Results):
            outcomes, sections = source.outcomes, source.sections
            self.title, self.failures = "Results", source.failures
        else:
            raise TypeError(
                "source must be a study's folder, or what gbd.experiments.sweep returned, "
                f"not a {type(source).__name__}"
            )
        self.records = [outcome["record"] for outcome in outcomes.values() if "record" in outcome]
        self.tables = summarize(outcomes, sections)

    def __str__(self) -> str:
        """The tables for a terminal, each with its paired differences if they are few."""
        grids = []
        for table in self.tables:
            differences = differences_grid(table)
            grids.append(results_grid(table))
            if len(differences.lines) <= _MOST_PRINTED_DIFFERENCES and len(table.rows) < len(self.records):
                grids.append(differences)
        return "\n\n".join(as_plain(grid) for grid in grids if grid.lines)

    def latex(self) -> str:
        """The tables, and their paired differences, for the packages booktabs and adjustbox."""
        return as_latex(
            grid for table in self.tables for grid in (results_grid(table), differences_grid(table))
        )

    def write(self, out: str | PathLike[str], plots: Literal["pdf", "png", "svg"] = "pdf") -> Path:
        """Write the CSV files, the LaTeX tables, the plots in that format and the page. Returns the page."""
        # matplotlib takes half a second to import, and a printed table does not need it.
        from gbd.report.page import as_html
        from gbd.report.plots import probe_plots, table_plots
        from gbd.report.triggers import trigger_plots

        if not self.tables:
            raise DataError(f"{self.title} has no finished run to report")
        if plots not in ("pdf", "png", "svg"):
            raise SettingError(f"plots must be pdf, png or svg, not {plots!r}")
        if (out := Path(out).expanduser()).is_file():
            raise SettingError(f"out must be a folder, and {out} is a file")
        files: dict[str, bytes] = {}

        def render(prefix: str, plot: "Plot") -> tuple[str, bytes]:
            forms = plot.render("svg", plots)
            stem = re.sub(r"[^\w-]+", "_", f"{prefix}-{plot.name}".strip("-"))[:80]
            while f"plots/{stem}.{plots}" in files:
                stem += "_"
            files[f"plots/{stem}.{plots}"] = forms[plots]
            task.advance()
            return plot.caption, forms["svg"]

        by_table = [(table, [*table_plots(table), *probe_plots(table)]) for table in self.tables]
        examples = list(trigger_plots(self.tables))
        with working("Drawing the plots", len(examples) + sum(len(own) for _, own in by_table)) as task:
            sections = [(table, [render(table.name, plot) for plot in own]) for table, own in by_table]
            triggers = [render("", plot) for plot in examples]
        texts = {
            "records.csv": as_csv(self.records),
            "summary.csv": as_csv(line for table in self.tables for line in summary_lines(table)),
            "differences.csv": as_csv(line for table in self.tables for line in difference_lines(table)),
            "tables.tex": self.latex(),
            "report.html": as_html(self.title, sections, triggers, self.records, self.failures),
        }
        files |= {name: text.encode() for name, text in texts.items()}
        _set_aside_unrecorded_report(out, files)
        ledger.write_files(out, files)
        return Path(out, "report.html")


def _set_aside_unrecorded_report(out: Path, names: Iterable[str]) -> None:
    """Version 0.1 kept no ledger, so nothing says whether its report has been edited."""
    has_report = all((out / name).is_file() for name in ("report.html", "tables.tex", "differences.csv"))
    if has_report and not (out / ledger.FILE).exists() and not (out / "earlier").exists():
        for name in names:
            if (out / name).exists():
                os.renames(out / name, out / "earlier" / name)
