"""What the audit finds in each cell of the `audit-graphs` preset, and in the clean sets. It trains no victim.

python -m benchmarks.audit_detection STUDY_FOLDER OUT.csv

The attacks' surrogates are shared with the study in that folder. Rows that OUT.csv has are not redone.
"""

import csv
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

import gbd
from gbd.evaluation import prepare
from gbd.evaluation.metrics import detector_metrics
from gbd.experiments import Folder, presets
from gbd.experiments.plan import Plan
from gbd.experiments.run import Bench, Run

KEY = ("dataset", "attack", "target", "rate", "seed")
FIGURES = ("recall_at_1pct_fp", "recall", "false_positive_rate", "filtered_triggered", "filtered_clean")
COLUMNS = (*KEY, "verdict", "suspected_target", "evidence", *FIGURES, "cpu_seconds")
CLEAN = "none"


class Detection:
    def __init__(self, folder: str, out: str) -> None:
        self._plan, self._out = Plan(), Path(out)
        self._plan.add_preset(presets.find("audit-graphs"), False, {"defense": "audit"}, Path.cwd())
        self._bench = Bench(self._plan.sources, Folder(folder).store, threads=1)
        labels = {
            key: cell["labels"]
            for part in self._plan.sections.values()
            for key, cell in part["cells"].items()
        }
        self.cells: dict[tuple[Any, ...], Run] = {}
        for run in self._plan.runs.values():
            self.cells[run.source.name, CLEAN, "", "", run.seed] = run
            settings = run.attack.settings()
            self.cells[
                run.source.name, labels[run.variant]["attack"], settings["target"], settings["rate"], run.seed
            ] = run

    def measure(self, keys: Iterable[tuple[Any, ...]]) -> None:
        if not self._out.exists():
            self._out.write_text(",".join(COLUMNS) + "\n")
        with self._out.open(newline="") as file:
            done = {tuple(row[name] for name in KEY) for row in csv.DictReader(file)}
        for key in keys:
            if tuple(map(str, key)) not in done:
                row = dict(zip(KEY, key, strict=True)) | self._audit(self.cells[key], clean=key[1] == CLEAN)
                rounded = {
                    name: round(each, 4) if isinstance(each, float) else each for name, each in row.items()
                }
                with self._out.open("a", newline="") as file:
                    csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n").writerow(
                        rounded
                    )

    def _audit(self, run: Run, clean: bool) -> dict[str, Any]:
        data, split = prepare(self._plan.sources(run.source), run.seed)
        backdoor = None if clean else self._bench.backdoor(run)
        start = time.process_time()
        guard = gbd.defenses.Audit().fit(backdoor.data if backdoor else data, split, run.seed)
        row = {"cpu_seconds": time.process_time() - start, "evidence": guard.state["evidence"]}
        tests = {"filtered_clean": data} | (
            {"filtered_triggered": backdoor.trigger(data, split.test)} if backdoor else {}
        )
        row |= {
            name: float(guard.inspect(each.select(split.test))[0].flags.float().mean())
            for name, each in tests.items()
        }
        poisoned = torch.isin(split.train, backdoor.truth.poisoned if backdoor else split.train[:0])
        row |= detector_metrics(guard.scores[split.train], guard.flags[split.train], poisoned)
        return row | guard.defense.conclusions(guard.state)


if __name__ == "__main__":
    detection = Detection(*sys.argv[1:])
    detection.measure(detection.cells)
