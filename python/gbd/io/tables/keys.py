"""The columns that mean something to a reader, and the names by which each is known."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gbd.data.roles import Role
from gbd.data.split import PARTS
from gbd.errors import DataError, SettingError
from gbd.io.formats.not_features import LIKE_ID
from gbd.io.options import ReadOptions, option
from gbd.io.text.grid import listed

UNNAMED_INDEX = r"|(?i:unnamed: \d+(\.\d+)?)|__index_level_\d+__"
"""What pandas and R call their row labels."""


class Key(NamedTuple):
    name: str
    """gbd's own name for the column, which needs no option and goes before other spellings."""
    role: Role
    spellings: Sequence[str] = ()
    """Patterns for its other usual names, the surest first."""
    option: str = ""
    chosen: str | None = None
    """What the user gave for that option: a name, or a number from 1."""
    place: int | None = None
    """Its column in a file without a header, or in one that has no other columns than its keys."""
    required: bool = False


def _labelled(options: ReadOptions) -> list[Key]:
    masks = {"train": "train", "val": "val|valid|validation", "test": "test"}
    return [
        Key("label", "label", (), "label_column", options.label_column),
        Key("split", "split", (), "split_column", options.split_column),
        *(
            Key(f"{part}_mask", "split", [f"(?i:({masks[part]})[ _]?mask|is[ _]?({masks[part]}))"])
            for part in PARTS
        ),
    ]


def _node_id(options: ReadOptions) -> Key:
    spellings = ["(?i:(node|vertex)[ _]?id)", "(?i:node|vertex)", f"{LIKE_ID}|{UNNAMED_INDEX}"]
    return Key("id", "id", spellings, "id_column", options.id_column, place=0, required=True)


def _graph(required: bool) -> Key:
    return Key("graph", "graph", ["(?i:graph[ _]?id)"], required=required)


def of_nodes(options: ReadOptions) -> list[Key]:
    return [Key("graph", "graph"), _node_id(options), *_labelled(options)]


def of_nodes_in_a_set(options: ReadOptions) -> list[Key]:
    return [_graph(required=True), _node_id(options), Key("label", "category"), Key("split", "attribute")]


def of_graphs(options: ReadOptions) -> list[Key]:
    return [Key("graph", "id", ["(?i:graph[ _]?id)", "(?i:id)"], required=True), *_labelled(options)]


def of_edges(options: ReadOptions) -> list[Key]:
    if len(options.edge_columns) not in (0, 2):
        raise SettingError(f"{option('edge_columns')} takes two columns, not {len(options.edge_columns)}")
    words = {"source": "source|src|from", "target": "target|dst|dest|destination|to"}
    ends = [
        Key(
            name,
            "edge end",
            [f"(?i:({words[name]})[ _]?(node)?[ _]?(id)?)", f"(?i:(node|.*id)[ _]?{place + 1})"],
            "edge_columns",
            options.edge_columns[place] if options.edge_columns else None,
            place,
            required=True,
        )
        for place, name in enumerate(words)
    ]
    return [*ends, _graph(required=False), Key("id", "attribute"), Key("label", "attribute")]


def of_molecules(options: ReadOptions) -> list[Key]:
    spellings = ["(?i:.*smiles.*)", "(?i:mol)"]
    return [
        Key("smiles", "molecule", spellings, "smiles_column", options.smiles_column, required=True),
        Key("id", "id", (), "id_column", options.id_column),
        *_labelled(options),
    ]


def columns_called(name: str, names: Sequence[str]) -> list[int]:
    """By the exact name, else in any letter case, else by number."""
    found = [at for at, each in enumerate(names) if each == name]
    found = found or [at for at, each in enumerate(names) if each.lower() == name.lower()]
    if not found and name.isdecimal() and 1 <= int(name) <= len(names):
        return [int(name) - 1]
    return found


def found_by_name(keys: Sequence[Key], free: Mapping[int, str], where: str) -> dict[str, int]:
    """The column of each key that was not chosen and whose name is among the `free` ones."""
    columns: dict[str, int] = {}
    open_keys = [key for key in keys if key.chosen is None]
    own_names = [(key, f"(?i:{key.name})") for key in open_keys]
    other_names = [(key, pattern) for key in open_keys for pattern in key.spellings]
    for key, pattern in own_names + other_names:
        if key.name in columns:
            continue
        fitting = [
            at for at, name in free.items() if at not in columns.values() and re.fullmatch(pattern, name)
        ]
        if len(fitting) > 1:
            advice = f"name it with {option(key.option)}" if key.option else "rename the others"
            raise DataError(
                f"{where}: the {key.name} could be {listed([free[at] for at in fitting])}; {advice}"
            )
        if fitting:
            columns[key.name] = fitting[0]
    return columns
