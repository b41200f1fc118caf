"""The attacker's own GCN, trained on the clean data, and what it says of each training graph."""

from collections.abc import Callable
from typing import Any, cast

from torch import Tensor

from gbd.archive import State, digest
from gbd.attacks.graph.streams import Stream
from gbd.data import GraphSet, Split
from gbd.memo import remember
from gbd.models import Network
from gbd.training import Fit, train
from gbd.training.confidence import forgetting_events, log_odds

_HELD_OUT = 0.1


def fit_surrogate(data: GraphSet, split: Split, seed: int, epochs: int) -> State:
    """The surrogate, with the `confidence` and `forgetting` of each of `split.train`."""

    def compute() -> State:
        labels, own_seed = data.y[split.train], Stream.SURROGATE.seed(seed)
        parts = split if len(split.val) else Split.random(split.train, (1 - _HELD_OUT, _HELD_OUT), own_seed)
        fit = train("gcn", data, parts, seed=own_seed, epochs=epochs, track=split.train)
        return {
            "fit": {**fit.to_state(), "tracked": None},
            "confidence": log_odds(fit.predict(data, split.train), labels),
            "forgetting": forgetting_events(cast(Tensor, fit.tracked) == labels),
        }

    key = {"data": data.fingerprint, "split": split.fingerprint, "seed": seed, "epochs": epochs}
    return remember("surrogate", key, compute)


def ask_surrogate(
    question: str,
    fit: State,
    data: GraphSet,
    ids: Tensor,
    answer: Callable[[Network], Tensor],
    **settings: Any,
) -> Tensor:
    """`answer(surrogate)` for the graphs `ids`, computed once in a study."""

    def compute() -> State:
        network = Fit.from_state(fit).model.to(data.device).eval().requires_grad_(False)
        return {"answer": answer(cast(Network, network))}

    key = {"asked": digest({"fit": fit, "ids": ids}), "data": data.fingerprint, **settings}
    return remember(question, key, compute)["answer"].to(data.device)
