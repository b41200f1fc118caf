"""A study's report, in each of its forms."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gbd.archive import atomic_write
from gbd.errors import DataError
from gbd.experiments.folder import Folder
from gbd.report.grids import differences_grid, results_grid
from gbd.report.sheets import as_csv, difference_lines, summary_lines
from gbd.report.summary import summarize
from gbd.report.text import as_latex, as_plain

if TYPE_CHECKING:
    from gbd.experiments import Results
    from gbd.report.figures import Plot

_MOST_PRINTED_DIFFERENCES = 24


class Report:
    """The report of a folder of records, or of what `gbd.experiments.sweep` returned."""

    def __init__(self, source: "str | PathLike[str] | Results") -> None:
        if isinstance(source, str | PathLike):
            folder = Folder(source)
            outcomes, sections = dict(folder.outcomes()), folder.index()["sections"]
            self.title, self.failures = folder.path.resolve().name, folder.failures()
        else:
            outcomes, sections = source.outcomes, source.sections
            self.title, self.failures = "Results", source.failures
        self.records = [outcome["record"] for outcome in outcomes.values() if "record" in outcome]
        self.tables = summarize(outcomes, sections)

    def __str__(self) -> str:
        """The tables for a terminal, each with its paired differences if they are few."""
        grids = []
        for table in self.tables:
            differences = differences_grid(table)
            grids.append(results_grid(table, detector=False))
            if len(differences.lines) <= _MOST_PRINTED_DIFFERENCES and len(table.rows) < len(self.records):
                grids.append(differences)
        return "\n\n".join(as_plain(grid) for grid in grids if grid.lines)

    def latex(self) -> str:
        grids = [grid for table in self.tables for grid in (results_grid(table), differences_grid(table))]
        tables = [as_latex(grid) for grid in grids if grid.lines]
        return "\n\n".join([r"% Needs \usepackage{booktabs,adjustbox}", *tables]) + "\n"

    def write(self, out: str | PathLike[str], plots: Literal["pdf", "png", "svg"] = "pdf") -> Path:
        """Write the CSV files, the LaTeX tables, the plots in that format and the page. Returns the page."""
        # matplotlib takes half a second to import, and a printed table does not need it.
        from gbd.report.page import as_html
        from gbd.report.plots import probe_plots, table_plots
        from gbd.report.triggers import trigger_plots

        if not self.tables:
            raise DataError(f"{self.title} has no finished run to report")
        out = Path(out).expanduser()
        files: dict[str, bytes] = {}

        def render(prefix: str, drawn: "Iterable[Plot]") -> list[tuple[str, bytes]]:
            images = []
            for plot in drawn:
                forms = plot.render("svg", plots)
                stem = re.sub(r"[^\w-]+", "_", f"{prefix}-{plot.name}".strip("-"))[:80]
                while f"plots/{stem}.{plots}" in files:
                    stem += "_"
                files[f"plots/{stem}.{plots}"] = forms[plots]
                images.append((plot.caption, forms["svg"]))
            return images

        sections = [
            (each, render(each.name, [*table_plots(each), *probe_plots(each)])) for each in self.tables
        ]
        triggers = render("", trigger_plots(self.tables))
        texts = {
            "records.csv": as_csv(self.records),
            "summary.csv": as_csv([line for table in self.tables for line in summary_lines(table)]),
            "differences.csv": as_csv([line for table in self.tables for line in difference_lines(table)]),
            "tables.tex": self.latex(),
            "report.html": as_html(self.title, sections, triggers, self.records, self.failures),
        }
        for name, content in (files | {name: text.encode() for name, text in texts.items()}).items():
            with atomic_write(Path(out, name)) as scratch:
                scratch.write_bytes(content)
        return Path(out, "report.html")
