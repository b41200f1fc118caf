"""Which array of an .npz has which role."""

from collections.abc import Mapping
from typing import Any

from gbd.archive.state import HEADER, PREFIX
from gbd.data.convert.attributes import MASKS
from gbd.data.roles import Role
from gbd.errors import DataError
from gbd.io.options import ReadOptions, option
from gbd.io.text.grid import listed

SPARSE_X = ("x_indptr", "x_indices", "x_data", "x_shape")
ROLES: dict[str, tuple[Role, str]] = {
    "x": ("feature", "of each node"),
    "y": ("label", ""),
    "edge_index": ("edge end", ""),
    "edge_attr": ("feature", "of each edge"),
    "ptr": ("graph", ""),
    "batch": ("graph", ""),
    "ids": ("id", ""),
    "class_names": ("label", "the names of the classes"),
    **{mask: ("split", mask.removesuffix("_mask")) for mask in MASKS},
    **dict.fromkeys(SPARSE_X, ("feature", "a part of the sparse x")),
}
KNOWN = set(ROLES)


def _split_spellings(*words: str) -> set[str]:
    forms = ("{}_mask", "{}_masks", "{}_idx", "{}_index", "{}_indices", "idx_{}", "mask_{}")
    return {form.format(word) for form in forms for word in words}


_SPELLINGS = {
    "x": {"features", "feature", "feat", "feats", "node_features", "node_feature", "node_feat", "node_feats"},
    "edge_index": {"edges", "edge_list", "edgelist"},
    "edge_attr": {"edge_features", "edge_feature", "edge_feat", "edge_feats"},
    "train_mask": _split_spellings("train"),
    "val_mask": _split_spellings("val", "valid", "validation"),
    "test_mask": _split_spellings("test"),
}


def usual_name(key: str) -> str:
    return usual if (usual := key.lower().replace("valid_mask", "val_mask")) in KNOWN else key


class Names:
    """PyG's name for an array wins over other spellings, and in a file that gbd saved only it counts."""

    def __init__(self, found: Mapping[str, Any], options: ReadOptions, is_own: bool = False) -> None:
        self.is_own = is_own or HEADER in found
        self.keys = [key for key in found if not key.startswith(PREFIX)]
        self.ignored = {self._named(name, "ignore_columns") for name in options.ignore_columns}
        self.notes: list[str] = []
        self.of: dict[str, str] = {}
        """The file's name for each of PyG's."""
        self.label_number: int | None = None
        """The chosen column, if the labels have one for each task."""

        is_set = any(usual_name(key) in ("ptr", "batch") for key in self.others)
        self.task = "graph" if is_set else "node"
        labels = {"label", "labels", f"{self.task}_label", f"{self.task}_labels"}
        self._spellings = {} if self.is_own else {**_SPELLINGS, "y": labels}
        if (chosen := options.label_column) is not None:
            if chosen.isdecimal() and chosen not in found:
                self.label_number = int(chosen)
            else:
                self.of["y"] = self._named(chosen, "label_column")
        for usual in ROLES:
            if usual not in self.of and (key := self._find(usual)) is not None:
                self.of[usual] = key
        self._check_required()
        if not self._spells("y", self.of["y"]) or self._displaces_y():
            self.of.pop("class_names", None)  # they name the classes of another array

    @property
    def others(self) -> list[str]:
        """The arrays that have no role."""
        return [key for key in self.keys if key not in self.of.values()]

    @property
    def split_keys(self) -> list[str]:
        """The arrays that are called like a part of a split, in use or not."""
        return [key for key in self.keys if any(self._spells(mask, key) for mask in MASKS)]

    def _spells(self, usual: str, key: str) -> bool:
        return usual_name(key) == usual or key.lower() in self._spellings.get(usual, ())

    def _displaces_y(self) -> bool:
        return any(usual_name(key) == "y" for key in self.others)

    def _named(self, name: str, setting: str) -> str:
        matching = [name] if name in self.keys else [key for key in self.keys if key.lower() == name.lower()]
        if len(matching) != 1:
            raise DataError(f"{option(setting)} names {name!r}, but the arrays are {listed(self.keys)}")
        return matching[0]

    def _find(self, usual: str) -> str | None:
        spelt = [key for key in self.others if key not in self.ignored and self._spells(usual, key)]
        best = [key for key in spelt if key == usual] or [key for key in spelt if usual_name(key) == usual]
        best = best or spelt
        if len(best) > 1:
            how = f"leave out all but one with {option('ignore_columns')}"
            if usual == "y":
                how = f"name one with {option('label_column')}"
            raise DataError(f"each of the arrays {listed(best)} could be {usual}; {how}")
        if rivals := [key for key in spelt if key not in best]:
            self.notes.append(
                f"used the array {best[0]!r}, and not {listed(rivals)}; "
                f"{option('ignore_columns')} can change that"
            )
        return best[0] if best else None

    def _check_required(self) -> None:
        advice = {
            "edge_index": "call the array of node pairs 'edge_index' or 'edges'",
            "y": f"name the array of labels with {option('label_column')}",
        }
        for usual, how in advice.items():
            if usual not in self.of:
                raise DataError(f"it has no array {usual!r} to use, only {listed(self.keys)}; {how}")
