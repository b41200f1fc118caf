"""Share costly results between the runs of a study.

Outside a study nothing is kept: `remember` just computes. The runner makes a store active, and then every
model, surrogate and attack that goes through `remember` is computed once for all runs and workers.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

State = dict[str, Any]


class Store(Protocol):
    def fetch(self, name: str, compute: Callable[[], State]) -> State:
        """Give the state kept under `name`, computing and keeping it if there is none."""


_active: ContextVar[Store | None] = ContextVar("gbd_store", default=None)


def digest(value: Any) -> str:
    """A hash of a JSON value that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def remember(kind: str, key: Mapping[str, Any], compute: Callable[[], State]) -> State:
    """Give `compute()`, or what an earlier call with the same `kind` and `key` gave in this study.

    The key is JSON, and holds everything that the result depends on. The state is a nested dict of
    tensors and JSON values.
    """
    store = _active.get()
    return compute() if store is None else store.fetch(f"{kind}-{digest(key)}", compute)


def is_active() -> bool:
    """Whether results are kept at all, so that a costly key is worth making."""
    return _active.get() is not None


@contextmanager
def using(store: Store | None) -> Iterator[None]:
    """Make `store` the active one inside the block."""
    token = _active.set(store)
    try:
        yield
    finally:
        _active.reset(token)
