"""A study's runs: the grid that its preset plans, those that a folder holds, and the stored ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gbd.experiments import presets
from gbd.experiments.study import choices, parse_seeds
from gbd.report import Report, Table


def parts(name: str) -> Sequence[presets.Preset]:
    preset = presets.find(name)
    return preset.parts or [preset]


def planned(preset: str, key: str) -> list[Any]:
    """The values of a key in a preset's studies, in their order. A method goes by its label, if any."""
    given = [study[key] for part in parts(preset) for study in part.studies if key in study]
    if key == "seeds":
        return parse_seeds(given)
    return list(dict.fromkeys(each.label or each.name for value in given for each in choices(key, value)))


def only(runs: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The runs with these values. A list stands for any of its items."""
    for column, value in wanted.items():
        runs = runs[runs[column].isin(value if isinstance(value, list | tuple) else [value])]
    return runs


def tables_in(folder: Path, *names: str) -> list[Table]:
    """What a folder has of these presets. It may hold other studies too."""
    wanted = {part.name for name in names for part in parts(name)}
    tables = [table for table in Report(folder).tables if table.name in wanted]
    if not tables:
        raise SystemExit(f"{folder} has no finished run of {' or '.join(names)}")
    return tables


def runs_of(tables: Sequence[Table], stored: Path, *settings: str) -> pd.DataFrame:
    """The runs on their preset's data sets, victims and seeds, with the stored columns and these settings."""
    records = []
    for table in tables:
        grid = {"dataset": planned(table.name, "dataset"), "model": planned(table.name, "model") or ["gcn"]}
        for row in table.rows:
            if all(row.settings[key] in values for key, values in grid.items()):
                seeds = planned(table.name, "seeds")
                records += [each | {"presets": table.name} for each in row.records if each["seed"] in seeds]
    return pd.DataFrame(records, columns=[*pd.read_csv(stored, nrows=0), *settings])


def merge(new: pd.DataFrame, file: Path, key: list[str], digits: int = 4) -> None:
    """Each new run takes the place of the stored one with its key, or else goes at the end."""
    stored = pd.read_csv(file)
    new = new.reindex(columns=stored.columns).round(digits).drop_duplicates()
    clashes = new[new.duplicated(key)]
    if len(clashes):
        settings = clashes[key].iloc[0].dropna().to_dict()
        raise SystemExit(f"two runs with {settings} differ; was the preset run with other options?")
    both = pd.concat([stored, new])
    latest = both.drop_duplicates(key, keep="last")
    merged = both[key].drop_duplicates().merge(latest, how="left")
    merged[stored.columns].to_csv(file, index=False)
    print(f"{file.name}: {len(both) - len(merged)} runs replaced, {len(merged) - len(stored)} added")
