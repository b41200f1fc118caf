"""Backdoors in files."""

from typing import Any

from gbd.archive import PathLike, save_state
from gbd.archive.damage import check_no_nan, refusing_damage
from gbd.archive.state import check_holds_no_other, load_stored
from gbd.attacks.backdoor import Backdoor, Truth
from gbd.attacks.base import Attack
from gbd.data import Graphs, Split, version_1
from gbd.data.tensors import as_ids
from gbd.errors import DataError
from gbd.global_state import torch_defaults
from gbd.kernels._arguments import seed_number
from gbd.provenance import is_builtin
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
    check_holds_no_other(path, "backdoor")
    save_state(path, state, "backdoor")


@torch_defaults()
def load(path: PathLike) -> Backdoor[Any]:
    """Read a saved backdoor. A file never causes an import, so import your own attack's class first."""
    state, version = load_stored(path, "backdoor")
    classes = subclasses_by_path(Attack)  # type: ignore[type-abstract]
    if isinstance(name := state.get("attack"), str) and name not in classes:
        raise DataError(f"{path} was made by {name}; import that class before loading it")
    with refusing_damage(path, "backdoor"):
        data, clean_data = Graphs.from_state(state["data"]), Graphs.from_state(state["clean_data"])
        if version == 1:
            clean_data = version_1.upgraded(clean_data)
            data = version_1.upgraded(data).trusted_replace(published=clean_data.published)
        backdoor = Backdoor(
            attack=classes[state["attack"]](**state["settings"]),
            seed=seed_number(state["seed"]),
            data=data,
            split=Split.from_state(state["split"]),
            truth=Truth(**state["truth"]),
            clean_data=clean_data,
            clean_split=Split.from_state(state["clean_split"]),
            learned=state["learned"],
            details=dict(state["details"]),
        )
        _check(backdoor)
    return backdoor


def _check(backdoor: Backdoor[Any]) -> None:
    data, clean, truth = backdoor.data, backdoor.clean_data, backdoor.truth
    backdoor.split.check(data)
    backdoor.clean_split.check(clean)
    if any(getattr(data, key) != getattr(clean, key) for key in ("task", "num_features", "class_names")):
        raise DataError("its poisoned and its clean data differ in their task, features or classes")
    if type(truth.target) is not int or not truth.target == backdoor.attack.target < data.num_classes:
        raise DataError(f"its target {truth.target!r} is not its attack's, or is no class")
    for name, count in (("poisoned", len(data)), ("trigger_nodes", data.num_nodes)):
        as_ids(getattr(truth, name).to_dense(), count, f"truth.{name}")
    if is_builtin(type(backdoor.attack)):  # of a user's class, gbd knows neither the state nor the cost
        check_no_nan(backdoor.learned, "learned")
        backdoor.trigger(clean.select(truth.poisoned[:1]))
