"""Columns that would pass for features, but hold ids, dates or the labels again."""

import re

import numpy as np
from torch import Tensor

LIKE_ID = r"(.*[ _.-])?(?i:id|idx|uuid)|.*[a-z]I[dD]|(?i:index)"
_LIKE_DATE = re.compile(
    r"(?i:(.*[ _])?(date|created|updated|joined|opened|born)([ _].*)?|.*[ _](at|on))|.*Date"
)
_SERIAL_DATES = range(10_000, 73_051)  # the days from 1927 to 2099, as a spreadsheet counts them
_FEWEST_ROWS_FOR_A_COPY = 50  # among fewer, a category may agree with the labels by chance
_MOST_ERRORS_OF_A_COPY = 0.05
"""As a share of the errors of always guessing the largest class. Poisoned labels differ from their copy."""
SERIAL_DATES, GIVES_AWAY = "dates, as a spreadsheet's serial numbers", "it gives the label away"


def is_called_a_date(name: str) -> bool:
    return bool(_LIKE_DATE.fullmatch(name))


def are_serial_dates(numbers: np.ndarray) -> bool:
    """A date means the same whether or not its cell was formatted as one."""
    return not ((numbers < _SERIAL_DATES.start) | (numbers >= _SERIAL_DATES.stop)).any()


def gives_labels_away(values: np.ndarray, y: Tensor) -> bool:
    """Whether the commonest label of each value is nearly always the right one."""
    labels, values = y[y >= 0].numpy(), values[(y >= 0).numpy()]
    if len(labels) < _FEWEST_ROWS_FOR_A_COPY:
        return False
    kinds, classes = np.unique(values, return_inverse=True)[1], labels.max() + 1
    pairs, counts = np.unique(kinds * classes + labels, return_counts=True)
    right = np.zeros(kinds.max() + 1, np.int64)
    np.maximum.at(right, pairs // classes, counts)
    errors_of_guessing = len(labels) - np.bincount(labels).max()
    return bool(len(labels) - right.sum() < _MOST_ERRORS_OF_A_COPY * errors_of_guessing)
