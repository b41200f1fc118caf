"""A fitted defense: it cleans the training data, and filters other data at inference."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import torch
from torch import Tensor

from gbd.archive import PathLike, State
from gbd.data import Split
from gbd.data.alignment import aligned
from gbd.data.graphs import check_graphs
from gbd.data.split import check_split_type
from gbd.defenses.signal import Signal, Unit, count, for_each_example, pruned
from gbd.defenses.view import Data, restrict, without_labels
from gbd.errors import DataError, SettingError
from gbd.global_state import seeded, torch_defaults
from gbd.kernels._arguments import seed_number
from gbd.training import Fit, train

if TYPE_CHECKING:
    from gbd.defenses.base import Defense

D = TypeVar("D", bound=Data)


@dataclass(frozen=True, eq=False, repr=False)
class Guard:
    """A fitted defense, which cleans its training data and filters other data at inference.

    `signals` are the detectors' findings in the caller's ids; what none of them saw scores -inf.
    """

    defense: "Defense"
    state: State
    signals: list[Signal]
    data: Any
    seed: int

    @classmethod
    @torch_defaults()
    def fitted(cls, defense: "Defense", data: Data, split: Split, seed: int) -> "Guard":
        """Run a defense on the restricted view of `data`."""
        _check_task(defense, data)
        check_split_type(split)
        split.check(data)
        defense, seed = defense.for_data(without_labels(data)), seed_number(seed)
        view, origins = restrict(data, split, seed)
        with seeded(seed, data.device):
            state = defense.learn(view)
            reviewed = _checked(defense.review(state, view), view.data)
        signals = []
        for signal in reviewed:
            size, origin = count(data, signal.unit), origins[signal.unit]
            scores = torch.full((size,), -torch.inf, device=data.device)
            flags = torch.zeros(size, dtype=torch.bool, device=data.device)
            scores[origin], flags[origin] = signal.scores.float(), signal.flags
            signals.append(replace(signal, scores=scores, flags=flags))
        return cls(defense, state, signals, data, seed)

    @cached_property
    @torch_defaults()
    def scores(self) -> Tensor:
        """For each node or graph, its highest rank under any detector, from 0 (or unseen) to 1."""
        scores = torch.zeros(len(self.data), device=self.data.device)
        for signal in self._leading:
            seen = signal.scores[signal.scores > -torch.inf].sort().values
            ranks = torch.searchsorted(seen, signal.scores, right=True) / max(len(seen), 1)
            scores = scores.maximum(for_each_example(ranks, signal.unit, self.data))
        return scores

    @cached_property
    @torch_defaults()
    def flags(self) -> Tensor:
        """The suspect nodes or graphs. A defense that judges only edges flags their ends."""
        return self._flagged(self._leading)

    @cached_property
    @torch_defaults()
    def reasons(self) -> dict[int, str]:
        """Why each flagged node or graph was flagged."""
        reasons: dict[int, list[str]] = {index: [] for index in self.flags.nonzero().flatten().tolist()}
        for signal in self._leading:
            for index in self._flagged([signal]).nonzero().flatten().tolist():
                reasons[index].append(signal.reason)
        return {index: "; ".join(found) for index, found in reasons.items()}

    @torch_defaults()
    def sanitize(self, data: D, split: Split) -> tuple[D, Split]:
        """The fitted data without its suspect edges, and the split without its suspect labels."""
        _check_task(self.defense, data)
        ours, theirs = self.data.adjacency, data.adjacency
        if not (ours.offsets.equal(theirs.offsets) and ours.neighbors.equal(theirs.neighbors)):
            raise DataError("data is not what this guard was fitted on; use filter() for other data")
        split.check(data)
        if self.defense.stage == "inference":
            return data, split
        dropped = self._flagged([signal for signal in self.signals if signal.unlabel])
        kept = split.train[~dropped[split.train].to(split.train.device)]
        if len(kept) == 0:
            raise SettingError(f"defense {self.defense.label()!r} discards every training label; loosen it")
        return pruned(data, self.signals), Split(train=kept, val=split.val, test=split.test)

    @torch_defaults()
    def inspect(self, data: Data) -> list[Signal]:
        """What the filter finds in any data, by the fitted cut-offs."""
        data = self._aligned(data)
        if not self.filters:
            return []
        with seeded(self.seed, data.device):
            return _checked(self.defense.inspect(self.state, without_labels(data)), data)

    @torch_defaults()
    def filter(self, data: D) -> D:
        """`data` without its suspect edges and features, for inference. Every node and graph stays.

        Named features are put in the order of the training data.
        """
        data = self._aligned(data)
        return pruned(data, self.inspect(data))

    @property
    def filters(self) -> bool:
        """Whether `filter` can change anything."""
        return self.defense.stage != "train" and self.defense.overrides("inspect")

    @torch_defaults()
    def train(self, model: Any, data: Data, split: Split, seed: int = 0, **settings: Any) -> Fit:
        """`gbd.train` on sanitized data, in the defense's own way where it has one."""
        if self.defense.stage == "inference" or not self.defense.overrides("train"):
            return train(model, data, split, seed=seed, **settings)
        view, _ = restrict(data, split, self.seed)
        with seeded(seed := seed_number(seed), data.device):
            return self.defense.train(self.state, replace(view, seed=seed), model, **settings)

    @torch_defaults()
    def predict(self, fit: Fit, data: Data, ids: Tensor | None = None) -> Tensor:
        """`fit.predict` on filtered data, in the defense's own way where it has one."""
        if self.defense.stage == "train" or not self.defense.overrides("predict"):
            return fit.predict(data, ids)
        data = self._aligned(data)
        with seeded(self.seed, data.device):
            return self.defense.predict(self.state, fit, without_labels(data), ids)

    def save(self, path: PathLike) -> None:
        """Write one file, without pickle or training data, that `gbd.defenses.load` reads."""
        from gbd.defenses.storage import save

        save(self, path)

    @property
    def _leading(self) -> list[Signal]:
        return [signal for signal in self.signals if signal.unit != "edge"] or self.signals

    def _aligned(self, data: D) -> D:
        _check_task(self.defense, data)
        if data.num_features != self.data.num_features:
            raise DataError(
                f"data has {data.num_features} features, but the guard was fitted on {self.data.num_features}"
            )
        return aligned(data, self.data.feature_names)

    def _flagged(self, signals: list[Signal]) -> Tensor:
        flagged = torch.zeros(len(self.data), dtype=torch.bool, device=self.data.device)
        for signal in signals:
            flagged |= for_each_example(signal.flags.float(), signal.unit, self.data) > 0
        return flagged


def _check_task(defense: "Defense", data: Data) -> None:
    check_graphs(data)
    if defense.task not in ("any", data.task):
        raise SettingError(
            f"defense {defense.label()!r} is for {defense.task} classification, not {data.task}s"
        )


def _checked(signals: list[Signal], data: Data) -> list[Signal]:
    if not (isinstance(signals, list | tuple) and all(isinstance(each, Signal) for each in signals)):
        raise TypeError(f"inspect and review must return a list of Signals, not {type(signals).__name__}")
    for signal in signals:
        if signal.unit not in get_args(Unit):
            raise SettingError(f"signal {signal.reason!r} has unit {signal.unit!r}; use node, edge or graph")
        shape = (count(data, signal.unit),)
        if signal.scores.shape != shape or signal.flags.shape != shape or signal.flags.dtype != torch.bool:
            raise DataError(
                f"signal {signal.reason!r} needs a score and a bool flag for each {signal.unit}; "
                "to judge something else, give it unit='node', 'edge' or 'graph'"
            )
    return signals
