"""The shape of a network, and each task's defaults for it."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from gbd._utils.settings import Settings
from gbd._utils.words import suggestion
from gbd.data.task import TASKS
from gbd.errors import SettingError

NAMES = ("gcn", "gin", "gat", "sage")
_ATTENTION_HEADS = 8


class ModelSettings(Settings):
    name = "model"

    hidden: int = Field(ge=1, le=4096)
    """The width of a hidden layer; for GAT, of each head."""
    layers: int = Field(ge=1, le=64)
    """The number of message-passing layers."""
    heads: int = Field(ge=1, le=64)
    """The number of GAT's attention heads."""
    dropout: float = Field(0.5, ge=0, le=0.99)
    """The share of activations that training drops."""
    self_loops: bool = True
    """Whether a GCN's nodes read themselves."""
    head: bool
    """Whether a linear classifier follows the layers. With graphs it always does."""


@dataclass(frozen=True)
class Architecture:
    """All that decides a network's layers: its name, task, input and output sizes, and its settings."""

    name: str
    task: str
    features: int
    classes: int
    hidden: int
    layers: int
    heads: int
    dropout: float
    self_loops: bool
    head: bool

    @property
    def pools(self) -> bool:
        """Whether the nodes of a graph are pooled."""
        return TASKS[self.task].pools

    @property
    def inner_dropout(self) -> float:
        """The rate between the layers. A network that pools drops only after the pooling."""
        return 0.0 if self.pools else self.dropout


def model_name(name: str) -> str:
    known = name.lower().removeprefix("graph")
    if known not in NAMES:
        raise SettingError(f"there is no model {name!r}{suggestion(name, NAMES)}")
    return known


def model_settings(name: str, task: str, **given: Any) -> dict[str, Any]:
    """Every setting of a named model: those given, checked, and the task's protocol for the rest."""
    usual = {**TASKS[task].network, "heads": 1}
    if name == "gat":
        usual |= {"heads": _ATTENTION_HEADS, "hidden": TASKS[task].attention_hidden}
    settings = ModelSettings(**{**usual, **given}).settings()
    if TASKS[task].pools and not settings["head"]:
        raise SettingError("head cannot be off for graph classification")
    if name != "gcn" and not settings["self_loops"]:
        raise SettingError(f"self_loops can be off for gcn only, not for {name}")
    # A study may give `heads` to several models, of which only GAT has any.
    return settings if name == "gat" else {**settings, "heads": 1}
