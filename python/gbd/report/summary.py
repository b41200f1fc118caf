"""Group records into tables, with one row for each combination of settings."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gbd.experiments.folder import Outcome, Record
from gbd.experiments.options import EVALUATION
from gbd.memo import digest
from gbd.report.estimates import Estimate, estimate

NAMES = ("dataset", "model", "attack", "defense")
_PLAIN_SETTINGS = (*NAMES, "protocol", "device", *EVALUATION)
_ROLES = ("attack", "defense", "train")
# What can differ under one name, with that name.
_ORIGINS = {
    "saved": [],
    "data.fingerprint": ["dataset", "features", "saved"],
    "attack.code": ["attack"],
    "defense.code": ["defense"],
    "model.code": ["model"],
    "version.gbd": [],
}


@dataclass
class Row:
    """The seeds of one combination. `published` gives a metric's value, spread and source."""

    settings: dict[str, Any]
    published: Mapping[str, tuple[float, float | None, str]] = field(default_factory=dict)
    example: dict[str, Any] | None = None
    records: list[Record] = field(default_factory=list)

    def estimate(self, metric: str) -> Estimate | None:
        return estimate(record.get(metric) for record in self.records)

    def minus(self, other: "Row", metric: str = "asr") -> Estimate | None:
        """This row's metric less the other's, paired over the seeds that both have."""
        ours, theirs = self._by_seed(metric), other._by_seed(metric)
        return estimate(ours[seed] - theirs[seed] for seed in ours if seed in theirs)

    def values(self, keys: Iterable[str]) -> tuple[str, ...]:
        """Those settings as text, which is empty for one that this row's methods do not have."""
        return tuple(as_text(self.settings[key]) if key in self.settings else "" for key in keys)

    def _by_seed(self, metric: str) -> dict[tuple[Any, ...], float]:
        return {
            (record.get("attack.seed"), record["seed"]): record[metric]
            for record in self.records
            if record.get(metric) is not None
        }


@dataclass(frozen=True)
class Comparison:
    """Two rows that differ in the setting `key` alone."""

    key: str
    row: Row
    baseline: Row


@dataclass
class Table:
    name: str
    title: str
    rows: list[Row]
    probes: list[dict[str, Any]] = field(default_factory=list)
    given: Set[str] = frozenset()
    """The settings that the study spells out. Others may differ merely as two methods' defaults do."""

    @cached_property
    def keys(self) -> list[str]:
        """Every setting that some row has: the names, then each method's in the order of a run."""
        keys = dict.fromkeys(key for row in self.rows for key in row.settings)
        order = {key: place for place, key in enumerate(NAMES)}
        return sorted(keys, key=lambda key: (key in _ORIGINS, order.get(key, len(NAMES))))

    @cached_property
    def columns(self) -> list[str]:
        """The names and given settings that vary, and whatever else tells rows of the same names apart."""
        names = self._distinct(NAMES)
        columns = [
            key
            for key in self.keys
            if (key in (*NAMES, *self.given) and len(self._seen(key)) > 1)
            or (key not in _ORIGINS and self._distinct([*NAMES, key]) > names)
        ]
        return columns + [
            key for key, owner in _ORIGINS.items() if self._distinct([*owner, key]) > self._distinct(owner)
        ]

    @cached_property
    def axes(self) -> list[str]:
        """The columns, without the settings that only follow others."""
        axes = list(self.columns)
        for key in reversed(self.columns):
            others = [axis for axis in axes if axis != key]
            if key not in (*NAMES, *_ORIGINS) and self._distinct(others) == self._distinct(axes):
                axes = others
        return axes

    @cached_property
    def common(self) -> dict[str, str]:
        """The settings that have one value in all the rows that have them."""
        seen = {key: self._seen(key) for key in self.keys}
        return {
            key: values.pop() for key, values in seen.items() if len(values) == 1 and key not in self.columns
        }

    def find(self, **settings: Any) -> Row:
        """The one row with these settings. `attack_rate` stands for `attack.rate`."""
        keys = {key.replace(".", "_"): key for key in self.keys}
        wanted = {keys[name]: as_text(value) for name, value in settings.items()}
        found = [row for row in self.rows if row.values(wanted) == tuple(wanted.values())]
        if len(found) != 1:
            raise LookupError(f"{len(found)} rows have the settings {settings}")
        return found[0]

    def heading(self, key: str) -> str:
        """A setting's name, with its owner only where that is needed."""
        short = key.rpartition(".")[2]
        clash = sum(other.rpartition(".")[2] == short for other in self.columns) > 1
        return key if clash or key in _ORIGINS else short

    def is_number(self, key: str) -> bool:
        return all(type(row.settings[key]) in (int, float) for row in self.rows if key in row.settings)

    def comparisons(self) -> Iterator[Comparison]:
        """Every two choices on the same data, and each value of a number against the one before it."""
        for key in self.axes:
            if key in ("dataset", "data.fingerprint"):
                continue
            # Two methods need agree only in the settings that both have.
            loose = [axis for axis in self.axes if axis.startswith(f"{key}.")]
            fixed = [axis for axis in self.axes if axis != key and axis not in loose]
            for rows in group_by([row for row in self.rows if key in row.settings], fixed).values():
                pairs: Iterable[tuple[Row, Row]] = itertools.combinations(rows, 2)
                if self.is_number(key):
                    pairs = itertools.pairwise(sorted(rows, key=lambda row: row.settings[key]))
                for baseline, row in pairs:
                    both = [axis for axis in loose if axis in row.settings and axis in baseline.settings]
                    if row.values([key]) != baseline.values([key]) and row.values(both) == baseline.values(
                        both
                    ):
                        yield Comparison(key, row, baseline)

    def _seen(self, key: str) -> set[str]:
        return {as_text(row.settings[key]) for row in self.rows if key in row.settings}

    def _distinct(self, keys: Sequence[str]) -> int:
        return len(group_by(self.rows, keys))


def summarize(outcomes: Mapping[str, Outcome], sections: Mapping[str, dict[str, Any]]) -> list[Table]:
    """A table for each preset, and one for all other records."""
    by_variant: dict[str, list[Outcome]] = {}
    for run_id, outcome in outcomes.items():
        if "record" in outcome:
            by_variant.setdefault(run_id.partition("-")[0], []).append(outcome)
    claimed = {variant for section in sections.values() for variant in section["cells"]}
    others = sections.get("", {}).get("cells", {}) | {each: {} for each in by_variant if each not in claimed}

    tables = []
    for name, section in {**sections, "": {"title": "", "cells": others}}.items():
        rows: dict[str, Row] = {}
        for variant, cell in section["cells"].items():
            for outcome in by_variant.get(variant, []):
                settings = settings_of(outcome["record"], cell.get("labels", {}))
                # Each saved attack is a variant of its own, but those that differ by seed alone are one row.
                key = digest(settings) if settings["saved"] else variant
                row = rows.setdefault(key, Row(settings, cell.get("published", {}), outcome["example"]))
                row.records.append(outcome["record"])
        probes = [_with_series(probe, outcomes) for probe in section.get("probes", [])]
        probes = [probe for probe in probes if probe["panels"]]
        given = {key for cell in section["cells"].values() for key in cell.get("given", [])}
        if rows or probes:
            tables.append(Table(name, section["title"], list(rows.values()), probes, given))
    return tables


def _with_series(probe: dict[str, Any], outcomes: Mapping[str, Outcome]) -> dict[str, Any]:
    panels = [(title, outcomes[run]["series"]) for run, title in probe["panels"].items() if run in outcomes]
    return {**probe, "panels": panels}


def settings_of(record: Record, labels: Mapping[str, str]) -> dict[str, Any]:
    settings = {key: value for key, value in record.items() if is_setting(key)} | dict(labels)
    for role in ("attack", "defense"):
        caveat = record.get(f"{role}_caveat")
        if caveat and caveat not in settings[role]:
            settings[role] += f" ({caveat})"
    return settings | {"saved": "backdoor.fingerprint" in record}


def is_setting(key: str) -> bool:
    if key in ("attack.seed", "train.model"):
        return False
    return key in _PLAIN_SETTINGS or key in _ORIGINS or ("." in key and key.partition(".")[0] in _ROLES)


def group_by(rows: Iterable[Row], keys: Sequence[str]) -> dict[tuple[str, ...], list[Row]]:
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(row.values(keys), []).append(row)
    return groups


def as_text(value: Any) -> str:
    """A setting as a study file spells it. Control characters, which would steer a terminal, are escaped."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
