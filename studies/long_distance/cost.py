"""The core time of the long-distance paper's Tables 3 and 4, beside what the same epochs cost in PyG.

It runs both tables in a new folder, and writes cost.csv, with one row for each data set and model. Our side
is all the processor time of this process, from its start. PyG's is its epochs alone.
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import gbd
from gbd.evaluation import prepare
from gbd.experiments import presets, sweep

STYLES = ("idiomatic", "sparse")
TIMED_EPOCHS = 3


def trainings(records: list[dict[str, Any]]) -> dict[tuple[Any, ...], int]:
    """The epochs of each distinct training, under a key that starts with its data set and model."""
    epochs = {}
    for record in records:
        dataset, model, seed = record["dataset"], record["model"], record["seed"]
        epochs[dataset, model, seed, record["attack"], record["attack.select"]] = record["epochs_trained"]
        epochs[dataset, model, seed, "clean"] = record["clean_model_epochs_trained"]
        if record["surrogate_epochs_trained"]:
            epochs[dataset, "gcn", seed, "surrogate"] = record["surrogate_epochs_trained"]
    return epochs


def pyg_epoch_seconds(dataset: str, model: str, style: str) -> float:
    """The quickest of a few epochs, with validation."""
    from benchmarks.pyg_baselines import graph_training  # late, so that its import does not count as ours

    data, split = prepare(gbd.load(dataset), seed=30)
    train = graph_training(model, data.to_pyg(), data.num_classes, split, 32, style)
    seconds = []
    for _ in range(TIMED_EPOCHS):
        start = time.process_time()
        train(1)
        seconds.append(time.process_time() - start)
    return min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists, and finished runs in it would not be timed")
    torch.set_num_threads(1)
    tables = [sweep(presets.find(f"ld-table-{table}"), options.folder, workers=1) for table in (3, 4)]
    ours = time.process_time()
    if failures := [failure for table in tables for failure in table.failures]:
        raise SystemExit(f"{failures[0]['run']} failed: {failures[0]['cause']}")
    epochs = trainings([record for table in tables for record in table.records])
    rows = pd.DataFrame(
        {
            "dataset": dataset,
            "model": model,
            "trainings": count,
            "epochs": sum(each for key, each in epochs.items() if key[:2] == (dataset, model)),
            **{f"pyg_{style}_epoch_seconds": pyg_epoch_seconds(dataset, model, style) for style in STYLES},
            "gbd_total_seconds": ours,
        }
        for (dataset, model), count in Counter(key[:2] for key in epochs).items()
    )
    rows.round(4).to_csv(Path(__file__).with_name("cost.csv"), index=False)


if __name__ == "__main__":
    main()
