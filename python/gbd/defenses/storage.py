"""Guards in files."""

from typing import cast

import torch

from gbd.archive import PathLike, load_state, save_state
from gbd.data import Graphs
from gbd.defenses.audit.defense import Audit, TaskAudit
from gbd.defenses.base import Defense
from gbd.defenses.guard import Guard
from gbd.defenses.view import Data, without_labels
from gbd.errors import DataError
from gbd.global_state import torch_defaults
from gbd.subclasses import class_path, subclasses_by_path


def save(guard: Guard, path: PathLike) -> None:
    """The training data is left out but for its shape: its task, features and classes."""
    kind = type(guard.defense)
    state = {
        # The audit picks its detector for the task again on loading.
        "defense": class_path(Audit if issubclass(kind, TaskAudit) else kind),
        "settings": guard.defense.settings(),
        "state": guard.state,
        "shape": without_labels(guard.data.select(torch.empty(0, dtype=torch.int64))).to_state(),
        "seed": guard.seed,
    }
    save_state(path, state, "guard")


@torch_defaults()
def load(path: PathLike) -> Guard:
    """Read a saved guard, to filter and predict with. Import your own defense's class first."""
    state = load_state(path, "guard")
    classes = subclasses_by_path(Defense)
    try:
        if state["defense"] not in classes:
            raise DataError(f"{path} was made by {state['defense']}; import that class before loading it")
        shape = cast(Data, Graphs.from_state(state["shape"]))
        defense = classes[state["defense"]](**state["settings"]).for_data(shape)
        return Guard(defense, state["state"], [], shape, state["seed"])
    except (KeyError, TypeError) as error:
        raise DataError(f"{path} is not a complete guard: {error!r}") from error
