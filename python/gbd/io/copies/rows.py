"""What a cleaning does to the rows of a data set's files, which may be in any order and list edges twice."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gbd.data.cleaning import Cleaning
from gbd.data.entries import changed_entries
from gbd.io.formats.parts import SetRows


class Dropped(NamedTuple):
    """A mask over the rows of each kind."""

    graph: np.ndarray
    node: np.ndarray
    edge: np.ndarray


class Cells(NamedTuple):
    """Feature values that are overwritten."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def cut_rows(cleaning: Cleaning, edge_index: Tensor) -> Tensor:
    """Marks the pairs that are cut, in whichever direction they are listed."""
    place = torch.tensor([[cleaning.data.num_nodes], [1]])
    cut = cleaning.data.edge_index[:, cleaning.cut]
    return torch.isin((edge_index * place).sum(0), (cut * place).sum(0))


def dropped_from_set(cleaning: Cleaning, rows: SetRows) -> Dropped:
    number_in_set = rows.graph.argsort(stable=True).argsort()
    nodes = cleaning.removed[rows.graph]
    edges = nodes[rows.edge_index[0]] | cut_rows(cleaning, number_in_set[rows.edge_index])
    return Dropped(cleaning.removed.numpy(), nodes.numpy(), edges.numpy())


def renumbered(numbers: np.ndarray, dropped: np.ndarray, first: int = 0) -> np.ndarray:
    """Numbers of rows, counted from `first`, once those rows have gone."""
    return (numbers - dropped.cumsum()[numbers.astype(np.int64) - first]).astype(numbers.dtype)


def overwritten(cleaning: Cleaning, width: int) -> Cells:
    """Among the `width` features that the files hold as numbers. Those come first."""
    cells = changed_entries(cleaning.data.x, cleaning.x)
    in_files = (cells.columns < width) & (cleaning.data.feature_source not in ("labels", "degree"))
    return Cells(*(part[in_files].numpy() for part in cells))
