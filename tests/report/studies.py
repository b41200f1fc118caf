"""A folder of made-up records, whose figures are known."""

from gbd.experiments import Folder
from gbd.memo import digest

HOSTILE = "<b>&_%"
FORMULA = "=1+1"
EXAMPLE = {"host": 0, "nodes": [0, 1, 2], "added": [3], "before": [[0, 1], [1, 2]], "after": [[0, 1], [0, 3]]}


def write_folder(path, rows, published=None):
    """Each row is its settings and the ASR of each seed. `published` goes with the first."""
    folder, cells = Folder(path), {}
    for settings, rates in rows:
        variant = digest(settings)[:20]
        cells[variant] = {"published": published} if published and not cells else {}
        for seed, asr in rates.items() if isinstance(rates, dict) else enumerate(rates):
            record = {
                "dataset": "D",
                "model": "gcn",
                "attack": "ld",
                "defense": None,
                "seed": seed,
                **settings,
            }
            record |= {"asr": asr, "asr_clean_model": 0.25, "untriggered_rate": 0.125, "cad": -0.01}
            record |= {"clean_accuracy": 0.7 + seed / 100, "constant_predictor": asr == 1}
            folder.keep(f"{variant}-{seed}", {"record": record, "example": EXAMPLE, "cpu_seconds": 1.0})
    folder.announce({variant: {} for variant in cells}, {"": {"title": "", "cells": cells}})
    return path


def write_hostile_folder(path):
    names = [
        {"attack": attack, "defense": defense} for attack in (HOSTILE, FORMULA) for defense in (None, "$a^$")
    ]
    script = "<script>document.title='run'</script>"
    rows = [
        ({"dataset": script, **each, "attack.k": k, "attack.note": "\x1b[2J"}, [0.1 * k, 0.1 * k + 0.05])
        for each in names
        for k in (3, 5)
    ]
    return write_folder(path, rows, {"asr": [0.829, 0.021, "Table 3"]})
