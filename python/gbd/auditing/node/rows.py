"""What a feature row looks like, measured in one pass over its non-zeros and without any label."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from gbd.kernels.patterns import nonzeros

Array = np.ndarray[Any, Any]

MEASURES = (
    "more non-zero features",
    "fewer non-zero features",
    "more negative values",
    "a larger sum",
    "a larger norm",
    "more unusual values",
    "a more extreme value",
)
NORM, SIZES = 4, (3, 4, 5, 6)
"""The places of the norm among the measures, and of all that grow with a row's scale."""
SAMPLE = 4096
# Spreads come from this quantile, so that up to a fifth of the rows can be planted.
_BULK = 0.8
# In spreads above the median: 7.6 deviations of a normal, or one row in 7,600 of an exponential.
_FENCE = 9
_LEAST_SPREAD, _LEAST_RARITY = 0.005, 0.1


def sparse_rows(x: Tensor) -> csr_array:
    x = x.detach().cpu()
    if x.is_sparse:
        rows = csr_array((x.values().numpy(), tuple(x.indices().numpy())), shape=x.shape)
        rows.eliminate_zeros()
        return rows
    return csr_array(tuple(part.numpy() for part in nonzeros(x)), shape=x.shape)


class Norms(NamedTuple):
    """What is usual for each column, and for each of the `MEASURES` of a row."""

    centre: Array
    """The median of a column that is nearly always filled. It is 0 for a column of counts or flags."""
    scale: Array
    weight: Array
    """A column's weight when rows are compared: the rarer, the higher."""
    rarity: Array
    """How much more seldom a column is filled than the usual one."""
    middle: Array
    reach: Array
    """From the median of a measure to its fence."""

    @classmethod
    def of(cls, rows: csr_array) -> "Norms":
        """From the first rows, so they must be in random order."""
        rows, width = rows[:SAMPLE], rows.shape[1]
        sizes = np.diff(rows.indptr)
        magnitudes = _sums(rows, np.abs(rows.data))[sizes > 0] / sizes[sizes > 0]
        centre = np.zeros(width, np.float32)
        scale = np.full(width, np.median(magnitudes) if len(magnitudes) else 1, np.float32)
        counts = np.bincount(rows.indices, minlength=width)
        filled = np.flatnonzero(counts >= 0.9 * len(sizes))
        values = rows[:, filled].toarray()
        centre[filled] = np.median(values, axis=0)
        spread = np.quantile(np.abs(values - centre[filled]), _BULK, axis=0)
        scale[filled] = np.where(spread > 0, spread, np.abs(centre[filled]))

        rarity = np.average(logs := np.log(counts + 2), weights=counts + 1e-9) - logs
        unscaled = np.zeros(len(MEASURES)), np.ones(len(MEASURES))
        norms = cls(centre, scale, np.ones_like(scale), rarity, *unscaled)
        energy = np.bincount(rows.indices, norms.unit_rows(rows).data ** 2, width)
        measures = norms.foreignness(rows)
        middle, bulk = np.quantile(measures, [0.5, _BULK], axis=1)
        return norms._replace(
            weight=((energy + energy.mean() + 1e-12) ** -0.5).astype(np.float32),
            rarity=rarity / max(norms.traits(rows)[:, 0].std(), _LEAST_RARITY),
            middle=middle,
            reach=_FENCE * np.maximum(bulk - middle, _LEAST_SPREAD),
        )

    def deviations(self, rows: csr_array) -> Array:
        """Of each stored value."""
        return (rows.data - self.centre[rows.indices]).astype(np.float64) / self.scale[rows.indices]

    def foreignness(self, rows: csr_array) -> Array:
        """[measures, rows]: 0 at the median and 1 at the fence. Logarithms tame heavy tails."""
        values, deviations = rows.data.astype(np.float64), np.abs(self.deviations(rows))
        count, mass = np.log1p(np.diff(rows.indptr)), _sums(rows, np.abs(values))
        negative = (mass - _sums(rows, values)) / (2 * mass + 1e-300)
        sizes = [mass, _sums(rows, values**2) ** 0.5, _sums(rows, deviations**2) ** 0.5]
        logs = np.log(np.maximum([*sizes, _sums(rows, deviations, np.maximum)], 1e-30))
        return (np.vstack([count, -count, negative, logs]) - self.middle[:, None]) / self.reach[:, None]

    def traits(self, rows: csr_array) -> Array:
        """[rows, 2]: how rare the filled columns are, in standard deviations, and the log of their number."""
        sizes = np.diff(rows.indptr)
        rarity = _sums(rows, self.rarity[rows.indices]) / np.sqrt(np.maximum(sizes, 1))
        return np.column_stack([rarity, np.log1p(sizes)])

    def unit_rows(self, rows: csr_array) -> csr_array:
        """Weighted rows of length one, whose products are cosines."""
        values = self.deviations(rows) * self.weight[rows.indices]
        values /= np.repeat(_sums(rows, values**2) ** 0.5 + 1e-300, np.diff(rows.indptr))
        return csr_array((values.astype(np.float32), rows.indices, rows.indptr), shape=rows.shape)


def mean_row(rows: csr_array) -> Array:
    return np.full(rows.shape[0], 1 / max(rows.shape[0], 1), np.float32) @ rows


def _sums(rows: csr_array, values: Array, operation: np.ufunc = np.add) -> Array:
    """Reduces `values`, one for each stored entry, over each row. An empty row gives 0."""
    filled, result = np.diff(rows.indptr) > 0, np.zeros(rows.shape[0])
    result[filled] = operation.reduceat(values, rows.indptr[:-1][filled])
    return result
