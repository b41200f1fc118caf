"""What the engine asks of a network and of its layers. `gbd.models` supplies both."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from torch import Tensor, nn

from gbd.engine.neighbourhood import Messages

if TYPE_CHECKING:
    from gbd.engine.plan import Plan
    from gbd.engine.steps import Step


class Aggregation(Protocol):
    """How a layer weighs a node and its neighbours."""

    parts: ClassVar[int]
    """2 if a node's own entry and its neighbours' read different halves of a row, and else 1."""
    reads_own_entry: ClassVar[bool]
    """Whether a node's own entry matters apart from its weight, as it does to attention."""
    design: Any

    def coefficients(self, messages: Messages) -> tuple[Tensor, Tensor]: ...


class Chained(Protocol):
    """A network that can be run as a chain of steps."""

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]: ...
    def plan(self, data: Any, *, compress: bool = True) -> "Plan": ...
    def steps(self, clock: Tensor | None = None, seed: int = 0) -> list["Step"]: ...
