"""Prints gbd's times beside its peers': python -m benchmarks.table kernels [-k Placement] [-i NCI1]."""

import argparse
import re
import statistics
import time
from collections.abc import Callable, Iterator
from importlib import import_module

import torch

from benchmarks.harness import Comparison

BUDGET_SECONDS = 0.7


def median_seconds(call: Callable[[], object]) -> float:
    """Repeats the call until the budget is spent. The first call is a warm-up, unless it is the only one."""
    times: list[float] = []
    while sum(times) < BUDGET_SECONDS and len(times) < 1000:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def rows(comparison: type[Comparison], inputs: str, peers: str) -> Iterator[str]:
    default_threads = torch.get_num_threads()
    torch.set_num_threads(comparison.threads or default_threads)
    for name in comparison.inputs:
        if not re.search(inputs, name):
            continue
        calls = comparison.prepare(name)
        ours = median_seconds(calls.pop(comparison.contenders[0]))
        theirs = {peer: median_seconds(call) for peer, call in calls.items() if re.search(peers, peer)}
        beside = "; ".join(f"{peer} {duration(took)} ({took / ours:.1f}x)" for peer, took in theirs.items())
        yield f"| {comparison.__name__} | {name} | {duration(ours)} | {beside} |"
    torch.set_num_threads(default_threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="+", help="modules of benchmarks/, such as kernels or training")
    parser.add_argument("-k", default="", help="only comparisons whose name matches")
    parser.add_argument("-i", default="", help="only inputs whose name matches")
    parser.add_argument("-p", default="", help="only peers whose name matches")
    options = parser.parse_args()
    print("| work | input | gbd | peers (their time over ours) |\n| --- | --- | --- | --- |")
    modules = [import_module(f"benchmarks.{area}") for area in options.areas]
    for member in (member for module in modules for member in vars(module).values()):
        if (
            isinstance(member, type)
            and issubclass(member, Comparison)
            and re.search(options.k, member.__name__)
        ):
            for row in rows(member, options.i, options.p):
                print(row, flush=True)


if __name__ == "__main__":
    main()
