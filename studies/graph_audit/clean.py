"""Audits each clean set whole, and the training part of each of the study's splits. Writes clean.csv."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import gbd
from gbd.evaluation import prepare
from studies.runs import planned


def audited(data: gbd.GraphSet, split: gbd.Split | None, seed: int) -> dict[str, Any]:
    found = gbd.audit(data, split, seed)
    touched = found.guard.filter(data).edge_offsets.diff() != data.edge_offsets.diff()
    touched[torch.tensor([suspect.index for suspect in found.suspects], dtype=torch.int64)] = True
    figures = {"evidence": found.guard.state["evidence"], "touched": float(touched.float().mean())}
    return {"seed": seed, "verdict": found.verdict, **figures}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = []
    for name in planned("audit-graphs", "dataset"):
        data = gbd.load(name)
        splits = [audited(*prepare(data, seed), seed) for seed in planned("audit-graphs", "seeds")]
        rows += [{"dataset": name, **each} for each in [audited(data, None, 0), *splits]]
    pd.DataFrame(rows).round(4).to_csv(Path(__file__).with_name("clean.csv"), index=False)


if __name__ == "__main__":
    main()
