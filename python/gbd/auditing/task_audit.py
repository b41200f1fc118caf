"""What the audit of graphs and the audit of nodes each supply."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor

from gbd.archive import State
from gbd.auditing.findings import Sketch, Suspect
from gbd.data.cleaning import Cleaning
from gbd.methods.guard import Guard
from gbd.methods.signal import Signal
from gbd.methods.view import View


class TaskAudit(ABC):
    @abstractmethod
    def learn(self, view: View) -> State:
        """The state has a `target`, which is None if there is no evidence, and a `summary`."""

    @abstractmethod
    def review(self, state: State, view: View) -> list[Signal]:
        """What was found in the training data."""

    @abstractmethod
    def inspect(self, state: State, data: Any) -> list[Signal]:
        """What matches a trigger that was found. Without evidence, nothing does."""

    @abstractmethod
    def scores(self, guard: Guard) -> Tensor:
        """A finite score for each graph or node of `guard.data`. Higher is more suspect."""

    @abstractmethod
    def suspects(self, guard: Guard) -> list[Suspect]:
        """What is flagged in `guard.data`, in any order."""

    @abstractmethod
    def sketch(self, guard: Guard) -> Sketch | None:
        """A drawing of the suspected trigger."""

    @abstractmethod
    def cleaning(self, guard: Guard, suspects: list[Suspect]) -> Cleaning:
        """Each suspect's `action`, as changes to `guard.data`."""
