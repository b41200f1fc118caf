"""Prints gbd's times beside its peers': python -m benchmarks.table kernels [-k Placement] [-i NCI1]."""

import argparse
import ctypes
import re
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import torch

from benchmarks.harness import Comparison, Epochs

BUDGET_SECONDS = 0.7


def median_seconds(call: Callable[[], object]) -> float:
    """Repeats the call until the budget is spent. The first call is a warm-up, unless it is the only one."""
    times: list[float] = []
    while sum(times) < BUDGET_SECONDS and len(times) < 1000:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def sampled_seconds(peer: Epochs) -> float:
    """From about two seconds of epochs. The first is left out, unless it alone takes five seconds."""
    first = median_seconds(partial(peer.train, 1))
    count = min(peer.count, max(1, round(2 / first)))
    return (first if first > 5 else median_seconds(partial(peer.train, count)) / count) * peer.count


def resident_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(call: Callable[[], object], options: argparse.Namespace) -> tuple[float, str]:
    """The seconds, and a text of them with, on request, how far the resident memory rose."""
    if isinstance(call, Epochs):
        call.train(0)
    if options.memory:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        before = resident_megabytes("VmRSS")
    took = sampled_seconds(call) if options.sample and isinstance(call, Epochs) else median_seconds(call)
    return took, duration(took) + (
        f", {resident_megabytes('VmHWM') - before:.0f} MB" if options.memory else ""
    )


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.{3 if seconds < 999 else 5}g} {unit}"


def rows(comparison: type[Comparison], options: argparse.Namespace) -> Iterator[str]:
    default_threads = torch.get_num_threads()
    for name in filter(re.compile(options.i).search, comparison.inputs):
        torch.set_num_threads(comparison.threads or default_threads)
        calls = comparison.prepare(name)
        first, *others = comparison.contenders
        chosen = [first, *(peer for peer in others if peer in calls and re.search(options.p, peer))]
        rounds = [{who: measure(calls[who], options) for who in chosen} for _ in range(options.rounds)]
        theirs = {who: min(results[who] for results in rounds) for who in chosen}
        ours, text = theirs.pop(first)
        beside = "; ".join(f"{peer} {shown} ({took / ours:.1f}x)" for peer, (took, shown) in theirs.items())
        yield f"| {comparison.__name__} | {name} | {text} | {beside} |"
    torch.set_num_threads(default_threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="+", help="modules of benchmarks/, such as kernels or training")
    parser.add_argument("-k", default="", help="only comparisons whose name matches")
    parser.add_argument("-i", default="", help="only inputs whose name matches")
    parser.add_argument("-p", default="", help="only peers whose name matches")
    parser.add_argument("--rounds", type=int, default=1, help="take turns this often, and keep the best")
    parser.add_argument("--sample", action="store_true", help="time a few of a peer's epochs, and scale up")
    parser.add_argument("--memory", action="store_true", help="also show the peak of added memory (Linux)")
    options = parser.parse_args()
    print("| work | input | gbd | peers (their time over ours) |\n| --- | --- | --- | --- |")
    modules = [import_module(f"benchmarks.{area}") for area in options.areas]
    members = [member for module in modules for member in vars(module).values() if isinstance(member, type)]
    for member in members:
        if issubclass(member, Comparison) and re.search(options.k, member.__name__):
            for row in rows(member, options):
                print(row, flush=True)


if __name__ == "__main__":
    main()
