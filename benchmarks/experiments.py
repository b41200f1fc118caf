"""The runner and the report."""

import itertools
from functools import partial
from typing import Any

import gbd
from benchmarks.harness import Comparison, Contenders
from benchmarks.inputs import new_folder
from gbd.experiments import sweep
from gbd.methods import registry
from gbd.report import Report

_ATTACKS, _SEEDS = ("random", "degree", "ld"), range(4)


def _study(name: str) -> dict[str, Any]:
    # Without early stopping every run is as long as the next.
    training = {"epochs": 40, "patience": None}
    return {"dataset": name, "attack": list(_ATTACKS), "select": "random", "seeds": _SEEDS, **training}


class Workers(Comparison):
    inputs = ("MUTAG", "NCI1")
    contenders = ("two workers", "one worker")

    @staticmethod
    def prepare(name: str) -> Contenders:
        study = _study(name) | {"dataset": gbd.load(name)}
        return {
            "two workers": partial(sweep, study, workers=2),
            "one worker": partial(sweep, study, workers=1),
        }


class Sharing(Comparison):
    """The runner, beside a loop over the same calls that shares nothing and stores nothing."""

    operation = "experiments.sweep"
    inputs = ("MUTAG", "NCI1")
    contenders = ("gbd", "loop")
    threads = 1

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = gbd.load(name)

        def loop() -> None:
            for seed, attack in itertools.product(_SEEDS, _ATTACKS):
                method = registry.find("attack", attack)(select="random")
                backdoor = method.fit(*gbd.evaluation.prepare(data, seed), seed)
                gbd.evaluate(backdoor, "gcn", seed=seed, epochs=40, patience=None)

        return {"gbd": partial(sweep, _study(name) | {"dataset": data}, workers=1), "loop": loop}


class Reports(Comparison):
    """Every file of the report of this many runs, beside its printed tables alone."""

    operation = "report.Report"
    inputs = ("24", "1200")
    contenders = ("files", "tables")

    @staticmethod
    def prepare(name: str) -> Contenders:
        folder = new_folder()
        sizes = {"k": [3, 4, 5, 6], "epochs": 0, "seeds": range(int(name) // 12)}
        sweep(_study("MUTAG") | sizes, folder)
        return {
            "files": lambda: Report(folder).write(folder / "report"),
            "tables": lambda: str(Report(folder)),
        }
