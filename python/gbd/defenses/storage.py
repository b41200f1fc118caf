"""Guards in files."""

from typing import cast

import torch

from gbd.archive import PathLike, State, save_state
from gbd.archive.damage import check_no_nan, refusing_damage
from gbd.archive.state import check_holds_no_other, load_stored
from gbd.data import Graphs, GraphSet, NodeGraph
from gbd.defenses.audit.defense import Audit
from gbd.defenses.base import Defense
from gbd.defenses.guard import Guard
from gbd.defenses.view import Data, without_labels
from gbd.errors import DataError
from gbd.global_state import torch_defaults
from gbd.kernels._arguments import seed_number
from gbd.provenance import is_builtin
from gbd.subclasses import class_path, subclasses_by_path

_TRIAL_NODES = 8  # as many as the audit's largest pattern has


def state_of(guard: Guard) -> State:
    """The training data is left out but for its shape: its task, features and classes."""
    return {
        "defense": class_path(type(guard.defense)),
        "settings": guard.defense.settings(),
        "state": guard.state,
        "shape": without_labels(guard.data.select(torch.empty(0, dtype=torch.int64))).to_state(),
        "seed": guard.seed,
        "draws": guard.draws,
    }


def save(guard: Guard, path: PathLike) -> None:
    check_holds_no_other(path, "guard")
    save_state(path, state_of(guard), "guard")


@torch_defaults()
def load(path: PathLike) -> Guard:
    """Read a saved guard, to filter and predict with. Import your own defense's class first."""
    state, version = load_stored(path, "guard")
    classes = subclasses_by_path(Defense)
    if isinstance(name := state.get("defense"), str) and name not in classes:
        raise DataError(f"{path} was made by {name}; import that class before loading it")
    with refusing_damage(path, "guard"):
        kind = classes[state["defense"]]
        state = _from_version_1(state, kind) if version == 1 else state
        shape, seed = cast(Data, Graphs.from_state(state["shape"])), seed_number(state["seed"])
        guard = Guard(kind(**state["settings"]), state["state"], [], shape, seed, bool(state["draws"]))
        if is_builtin(kind):  # of a user's class, gbd knows neither the state nor what it accepts
            check_no_nan(guard.state, "state")
            guard.defense.conclusions(guard.state)
            guard.filter(_trial_data(shape))
    return guard


def _from_version_1(state: State, kind: type[Defense]) -> State:
    learned = state["state"]
    if kind is Audit and "filter" in learned:
        from gbd.defenses.audit.node_filter import with_profiles

        are_foreign = ["stand far apart" in " ".join(said.values()) for said in learned["reasons"]]
        learned = {**learned, "filter": with_profiles(learned["filter"], are_foreign)}
    return {**state, "state": learned, "draws": not is_builtin(kind)}


def _trial_data(shape: Data) -> Data:
    """A clique, in which every pattern has a place."""
    edges, x = torch.combinations(torch.arange(_TRIAL_NODES)).T, torch.eye(_TRIAL_NODES, shape.num_features)
    if shape.task == "node":
        return NodeGraph.from_edges(edges, x=x)
    return GraphSet.from_edges(edges, [0, _TRIAL_NODES], x=x)
