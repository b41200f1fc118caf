"""Prints gbd's cost beside each peer's: python -m benchmarks.table kernels [-k Placement] [-i NCI1]."""

import argparse
import re
from importlib import import_module
from typing import Any

import torch

from benchmarks.harness import Comparison
from benchmarks.measure import BUDGET_SECONDS, Cost, duration, measure

_DEFAULT_THREADS = torch.get_num_threads()


def comparisons(area: str) -> list[type[Comparison]]:
    """Those that one module of benchmarks/ declares."""
    module = import_module(f"benchmarks.{area}")
    return [each for each in Comparison.__subclasses__() if each.__module__ == module.__name__]


def compare(
    comparison: type[Comparison], name: str, peers: str = "", rounds: int = 1, **how: Any
) -> dict[str, Cost]:
    """The cost of gbd, and of the peers that match. They take turns, and each keeps its best round."""
    torch.set_num_threads(comparison.threads or _DEFAULT_THREADS)
    calls = comparison.prepare(name)
    first, *others = comparison.contenders
    chosen = [first, *(peer for peer in others if peer in calls and re.search(peers, peer))]
    turns = [{who: measure(calls[who], **how) for who in chosen} for _ in range(rounds)]
    return {who: min(turn[who] for turn in turns) for who in chosen}


def _shown(cost: Cost) -> str:
    return f"{duration(cost.seconds)}, {cost.megabytes:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="+", help="modules of benchmarks/, such as kernels or training")
    parser.add_argument("-k", default="", help="only comparisons whose name matches")
    parser.add_argument("-i", default="", help="only inputs whose name matches")
    parser.add_argument("-p", default="", help="only peers whose name matches")
    parser.add_argument("--rounds", type=int, default=1, help="take turns this often, and keep the best")
    parser.add_argument("--budget", type=float, default=BUDGET_SECONDS, help="seconds to repeat a call for")
    parser.add_argument("--sample", action="store_true", help="time a few of a peer's epochs, and scale up")
    options = parser.parse_args()
    print("| work | input | gbd | peers (their time over ours) |\n| --- | --- | --- | --- |")
    for comparison in (each for area in options.areas for each in comparisons(area)):
        names = comparison.inputs if re.search(options.k, comparison.__name__) else ()
        for name in filter(re.compile(options.i).search, names):
            how = {"budget": options.budget, "sample": options.sample}
            (_, ours), *peers = compare(comparison, name, options.p, options.rounds, **how).items()
            beside = (f"{peer} {_shown(cost)} ({cost.seconds / ours.seconds:.1f}x)" for peer, cost in peers)
            print(f"| {comparison.__name__} | {name} | {_shown(ours)} | {'; '.join(beside)} |", flush=True)


if __name__ == "__main__":
    main()
