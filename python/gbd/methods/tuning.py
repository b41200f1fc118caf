"""Settings whose published values differ from one benchmark to the next."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field

from gbd.methods.method import Method

BENCHMARKS = ("cora", "pubmed", "flickr", "ogbn-arxiv")
SYNTHETIC = "synthetic-citations"
_STAND_INS = {"synthetic-flickr": "flickr", "synthetic-arxiv": "ogbn-arxiv"}

# A tuned field holds None only until `for_data` fills it in, which is before any code reads it.
TUNED: Any = None
if TYPE_CHECKING:
    Count = int
    Amount = float
    Number = float
    Switch = bool
else:
    Count = Annotated[int, Field(ge=1)] | None
    Amount = Annotated[float, Field(ge=0)] | None
    Number = float | None
    Switch = bool | None


def published_name(data: Any) -> str:
    """The data's name, if that says what it is. Anyone may call a folder "flickr"."""
    name = data.name.lower()
    return name if name == data.published or (name in _STAND_INS and data.published == SYNTHETIC) else ""


def benchmark(data: Any) -> str | None:
    """The benchmark that the data is, or stands in for."""
    name = published_name(data)
    return name if name in BENCHMARKS else _STAND_INS.get(name)


class Tuned(Method):
    """A method whose `defaults` give, for a setting, its value on each benchmark and then on other data."""

    defaults: ClassVar[Mapping[str, tuple[Any, Any, Any, Any, Any]]] = {}

    def for_data(self, data: Any) -> Self:
        """A copy in which each setting that was left out has its value for this data."""
        column = (*BENCHMARKS, None).index(benchmark(data))
        missing = {name: row[column] for name, row in self.defaults.items() if getattr(self, name) is None}
        return self.model_copy(update=missing)
