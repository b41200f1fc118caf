"""Prints the GPU table, timed with device events: python -m benchmarks.cuda."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch

import gbd
from benchmarks import pyg_baselines
from benchmarks.kernels import ends
from benchmarks.measure import duration
from gbd import kernels
from gbd.data import GraphSet, synthetic

EPOCHS = 20


class Case(NamedTuple):
    work: str
    target: str
    ours: Callable[[], object]
    peer_name: str = ""
    peer: Callable[[], object] | None = None


def device_seconds(call: Callable[[], object]) -> float:
    """The median of up to 20 calls or 3 seconds, after a warm-up."""
    call()
    times: list[float] = []
    while len(times) < 20 and sum(times) < 3:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000)
    return statistics.median(times)


def molecules(scale: float) -> GraphSet:
    """NCI1 if it is at hand, else synthetic graphs of its size."""
    try:
        data = gbd.load("NCI1")
    except gbd.DataError:
        data = synthetic.molecules(4110)
    return data.select(torch.arange(max(round(len(data) * scale), 20)))


def graph_cases(scale: float) -> Iterator[Case]:
    few = molecules(scale).to("cuda")
    data = few.select(torch.arange(round(10**6 * scale), device="cuda") % len(few))
    nodes, trigger = kernels.farthest_points(data), kernels.er_trigger(device="cuda")
    graphs = f"{len(data):,} graphs drawn from {few.name}"
    yield Case(f"placement, {graphs}", "5 ms", partial(kernels.farthest_points, data))
    yield Case(f"insertion, {graphs}", "5 ms", partial(kernels.insert_trigger, data, nodes, trigger))


def statistics_cases(scale: float) -> Iterator[Case]:
    for kernel, width in ((kernels.row_std, 128), (kernels.row_std, 500), (kernels.entropy, 40)):
        x = torch.randn(round(2**29 * scale) // width, width, device="cuda")
        # A copy of half the array reads and writes as many bytes as the kernel reads.
        half = x[: len(x) // 2]
        work, copy = f"{kernel.__name__}, {len(x):,} x {width}", partial(torch.empty_like(half).copy_, half)
        yield Case(work, "0.8x", partial(kernel, x), "copy bandwidth", copy)
    z = torch.randn(round(10**6 * scale), 32, device="cuda")
    edges = torch.randint(len(z), (2, 10 * len(z)), device="cuda")
    ours = partial(kernels.edge_distance, z, edges)
    yield Case(
        f"edge_distance, {10 * len(z):,} edges, width 32",
        "4x",
        ours,
        "torch",
        lambda: torch.sub(*ends(z, edges)).norm(dim=1),
    )


def training_cases(scale: float) -> Iterator[Case]:
    data, epochs = molecules(scale), max(round(EPOCHS * scale), 1)
    split = gbd.Split.random(len(data), (0.8, 0.1))
    ours = partial(gbd.train, "gcn", data.to("cuda"), split, epochs=epochs, patience=None, batch_size=32)
    peer = pyg_baselines.graph_training(
        "gcn", data.to_pyg(), data.num_classes, split, 32, "idiomatic", "cuda"
    )
    yield Case(f"GCN on {data.name}, batch 32, {epochs} epochs", "5x", ours, "PyG", partial(peer, epochs))

    graph = synthetic.citations(round(169_343 * scale), 128, 40, round(1_166_243 * scale), density=1.0).to(
        "cuda"
    )
    split, epochs = gbd.Split.random(len(graph), (0.2, 0.1)).to("cuda"), 10 * epochs
    ours = partial(gbd.train, "gcn", graph, split, epochs=epochs, patience=None)
    peer = pyg_baselines.node_training("gcn", graph.to_pyg(), graph.num_classes, split, "idiomatic")
    yield Case(f"GCN at ogbn-arxiv's shape, {epochs} epochs", "2x", ours, "PyG", partial(peer, epochs))


def cases(scale: float = 1) -> Iterator[Case]:
    for group in (graph_cases, statistics_cases, training_cases):
        yield from group(scale)


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| work | gbd | peer (its time over ours) | target on an H100 |\n| --- | --- | --- | --- |")
    for case in cases():
        ours, beside = device_seconds(case.ours), ""
        if case.peer:
            theirs = device_seconds(case.peer)
            beside = f"{case.peer_name} {duration(theirs)} ({theirs / ours:.2f}x)"
        print(f"| {case.work} | {duration(ours)} | {beside} | {case.target} |", flush=True)


if __name__ == "__main__":
    main()
