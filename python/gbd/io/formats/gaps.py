"""Labels that stand for no label, and numbers that are missing."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from gbd.data.labels import UNLABELLED, Labels, as_number
from gbd.errors import DataError
from gbd.io.options import ReadOptions, option

IGNORE_INDEX = -100  # torch's losses skip this label


def unlabelling(options: ReadOptions) -> tuple[str, ...]:
    """The labels that mean "no label". The user's own take the place of "unknown"."""
    return str(IGNORE_INDEX), *(options.unlabelled or ("unknown",))


def without_classes(labels: Labels, unlabelled: Sequence[str], notes: list[str]) -> Labels:
    y, names = labels
    numbers = {as_number(text) for text in unlabelled} - {None}
    words = {text.casefold() for text in unlabelled}
    gone = {at for at, name in enumerate(names) if name.casefold() in words or as_number(name) in numbers}
    if not gone:
        return labels
    for at in sorted(gone):
        notes.append(
            f"took the label {names[at]!r} to mean unlabelled ({int((y == at).sum()):,} of {len(y):,})"
        )
    kept = [at for at in range(len(names)) if at not in gone]
    new_index = torch.full((len(names) + 1,), UNLABELLED)  # the last is that of the unlabelled
    new_index[kept] = torch.arange(len(kept))
    return new_index[y], tuple(names[at] for at in kept)


def check_spelling(class_names: Sequence[str], where: str) -> None:
    """Words that differ only in case or spaces are more likely a slip than two classes. Letters are not."""
    seen: dict[str, str] = {}
    for name in class_names:
        twin = seen.setdefault(name.strip().casefold(), name)
        if twin != name and len(name + twin) > len("aA"):
            raise DataError(
                f"{where}: the labels {twin!r} and {name!r} are ambiguous: "
                "spell them alike, or make them clearly differ"
            )


def filled(
    values: np.ndarray, options: ReadOptions, locate: Callable[[int, int], str], notes: list[str]
) -> np.ndarray:
    """A matrix without NaN. `locate` says for a row and a column that the value is missing."""
    if not values.size or not np.isnan(values.max()):
        return values
    absent = np.isnan(values)
    if options.missing == "refuse":
        where = locate(*divmod(int(absent.argmax()), values.shape[1]))
        raise DataError(f"{where}; to fill such gaps, set {option('missing')} to zero or median")
    fills = np.zeros(values.shape[1], values.dtype)
    if options.missing == "median":
        partly = absent.any(0) & ~absent.all(0)
        fills[partly] = np.nanmedian(values[:, partly], axis=0)
    fill = "zero" if options.missing == "zero" else "their column's median"
    notes.append(f"filled {int(absent.sum()):,} missing values with {fill}")
    return np.where(absent, fills, values)
