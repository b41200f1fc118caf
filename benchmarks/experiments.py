"""The runner and the report."""

import itertools
from functools import partial
from typing import Any

import gbd
from benchmarks.harness import Comparison, Contenders, Pair
from benchmarks.inputs import graphs_named, new_folder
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
    yardsticks = ("one worker",)  # gbd itself

    @staticmethod
    def prepare(name: str) -> Contenders:
        study = _study(name) | {"dataset": graphs_named(name)}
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
    tiny = ("30 molecules",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = graphs_named(name)

        def loop() -> list[dict[str, Any]]:
            records = []
            for seed, attack in itertools.product(_SEEDS, _ATTACKS):
                method = registry.find("attack", attack)(select="random")
                backdoor = method.fit(*gbd.evaluation.prepare(data, seed), seed)
                records.append(gbd.evaluate(backdoor, "gcn", seed=seed, epochs=40, patience=None))
            return records

        return {"gbd": partial(sweep, _study(name) | {"dataset": data}, workers=1), "loop": loop}

    @staticmethod
    def check(pair: Pair) -> None:
        stored = {(record["attack"], record["seed"]): record for record in pair.ours.records}
        assert len(pair.theirs) == len(stored)
        for record in pair.theirs:
            assert record.items() <= stored[record["attack"], record["seed"]].items()


class Reports(Comparison):
    """Every file of the report of many runs, beside its printed tables alone."""

    operation = "report.Report"
    inputs = ("24 runs on MUTAG", "1200 runs on MUTAG")
    contenders = ("files", "tables")
    yardsticks = ("tables",)
    tiny = ("12 runs on 30 molecules",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        folder, (runs, source) = new_folder(), name.split(" runs on ")
        sizes = {"k": [3, 4, 5, 6], "epochs": 0, "seeds": range(int(runs) // 12)}
        sweep(_study(source) | sizes | {"dataset": graphs_named(source)}, folder, workers=1)
        return {
            "files": lambda: Report(folder).write(folder / "report"),
            "tables": lambda: str(Report(folder)),
        }
