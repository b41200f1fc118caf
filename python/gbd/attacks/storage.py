"""Backdoors in files."""

from typing import Any

from gbd.archive import PathLike, load_state, save_state
from gbd.attacks.backdoor import Backdoor, Truth
from gbd.attacks.base import Attack
from gbd.data import Graphs, Split
from gbd.errors import DataError
from gbd.global_state import torch_defaults
from gbd.subclasses import class_path, subclasses_by_path


@torch_defaults()
def save(backdoor: Backdoor, path: PathLike) -> None:
    state = {
        "attack": class_path(type(backdoor.attack)),
        "settings": backdoor.attack.settings(),
        "seed": backdoor.seed,
        "data": backdoor.data.to_state(),
        "split": backdoor.split.to_state(),
        "truth": vars(backdoor.truth),
        "clean_data": backdoor.clean_data.to_state(),
        "clean_split": backdoor.clean_split.to_state(),
        "learned": backdoor.learned,
        "details": backdoor.details,
    }
    save_state(path, state, "backdoor")


@torch_defaults()
def load(path: PathLike) -> Backdoor[Any]:
    """Read a saved backdoor. A file never causes an import, so import your own attack's class first."""
    state = load_state(path, "backdoor")
    classes = subclasses_by_path(Attack)  # type: ignore[type-abstract]
    try:
        if state["attack"] not in classes:
            raise DataError(f"{path} was made by {state['attack']}; import that class before loading it")
        return Backdoor(
            attack=classes[state["attack"]](**state["settings"]),
            seed=state["seed"],
            data=Graphs.from_state(state["data"]),
            split=Split.from_state(state["split"]),
            truth=Truth(**state["truth"]),
            clean_data=Graphs.from_state(state["clean_data"]),
            clean_split=Split.from_state(state["clean_split"]),
            learned=state["learned"],
            details=state["details"],
        )
    except (KeyError, TypeError) as error:
        raise DataError(f"{path} is not a complete backdoor: {error!r}") from error
