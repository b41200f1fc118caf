"""How files are to be read: which of them, and what their columns mean."""

import os
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from gbd._utils.settings import Settings
from gbd.data.assemble import Repeats
from gbd.data.graphs import Graphs
from gbd.errors import SettingError


def _as_text(value: Any) -> Any:
    """A column may be named by its number, a label may be a number, and a file may be a path."""
    return str(value) if type(value) is int or isinstance(value, os.PathLike) else value


def _as_texts(value: Any) -> Any:
    return tuple(map(_as_text, value)) if isinstance(value, list | tuple) else (_as_text(value),)


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


class ReadOptions(Settings):
    """The keywords of `gbd.load`."""

    name = "load"

    label_column: Text | None = None
    """The column, array or attribute that holds the labels."""
    id_column: Text | None = None
    """The column whose values the edges refer to."""
    edge_columns: Texts = ()
    """The two columns that hold the ends of each edge."""
    smiles_column: Text | None = None
    """The column that holds the molecules."""
    split_column: Text | None = None
    """The column that says train, val or test. Of several splits in an .npz, its number, from 0."""
    ignore_columns: Texts = ()
    """Columns, arrays or attributes that are not to be features."""
    nodes_file: Texts = ()
    """The table of nodes in the folder. Several are joined by id."""
    edges_file: Text | None = None
    """The table of edges in the folder."""
    unlabelled: Texts = ()
    """Labels that mean "no label"."""
    missing: Literal["refuse", "zero", "median"] = "refuse"
    """What an empty cell among numbers becomes."""
    unlisted: Literal["refuse", "drop", "add"] = "refuse"
    """For an edge to a node that is not listed: drop the edge, or add the node with zeros as features."""
    repeats: Repeats = "refuse"
    """For an edge that is listed again with other values: "first" keeps the first."""

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return self.model_dump(exclude_defaults=True)

    def allow_only(self, files: str, *names: str) -> None:
        """An option that a format has no use for is refused, since it would silently do nothing."""
        for name in sorted(self.given().keys() - {*names, "repeats"}):
            raise SettingError(f"{option(name)} does not apply to {files}")


def options_of(data: Graphs) -> ReadOptions:
    """For reading its files again, or a copy of them."""
    return ReadOptions(**{**data.read_options, "repeats": "first"})


def option(name: str) -> str:
    """An option in a message, which does not know whether Python or a command will show it."""
    return f"{name} (--{name.replace('_', '-')})"
