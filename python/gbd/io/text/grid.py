"""The cells of a table, as text or as numbers, whatever file they come from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gbd._utils.words import abridged
from gbd.errors import DataError
from gbd.io.text import cells

_MOST_LISTED = 30


def shown(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str]) -> str:
    return abridged(list(map(shown, names)), _MOST_LISTED)


class Grid(ABC):
    unit: ClassVar[str] = "line"
    """What messages count rows in."""
    point_is_usual = True
    """Whether 1.234 is known to have a decimal point."""
    path: Path
    names: list[str]
    _columns: Any
    """An Arrow table, whose columns are numbers or strings."""

    def __len__(self) -> int:
        return self._columns.num_rows

    @abstractmethod
    def text(self, column: int) -> Any:
        """A column as Arrow strings, without the spaces around them."""

    @abstractmethod
    def line(self, row: int) -> int:
        """Where a row is, in the `unit`."""

    @abstractmethod
    def places(self) -> np.ndarray:
        """`line` for every row."""

    def locate(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.line(row)}"

    def error(self, row: int, cause: str) -> DataError:
        return DataError(f"{self.locate(row)}: {cause}")

    def is_parsed(self, column: int) -> bool:
        """Whether the column was read as numbers at once."""
        return self._columns[column].type != pa.string()

    def numbers(self, columns: Sequence[int], gaps: bool = False) -> Tensor:
        """float32 [rows, columns], all finite. With `gaps`, a missing value is NaN."""
        values = self._matrix(columns, pa.float32())
        if values is None or not values.sum().isfinite():
            values = self._from_text(columns, gaps).float()
            self._require(~values.isinf(), columns, "which is too large for float32")
        return values

    def integers(self, columns: Sequence[int]) -> Tensor:
        """int64 [rows, columns]."""
        values = self._matrix(columns, pa.int64())
        if values is None:
            values = self._from_text(columns)
            self._require(
                (values == values.round()) & (values.abs() < 2**53), columns, "which is not an integer"
            )
        return values.long()

    def cell_error(self, row: int, column: int, cause: str) -> DataError:
        name = shown(self.names[column]) if self.names else column + 1
        if value := self.text(column)[row].as_py():
            return self.error(row, f"column {name} has {shown(value)}, {cause}")
        return self.error(row, f"column {name} is empty: a missing value (NaN) cannot be used")

    def _matrix(self, columns: Sequence[int], kind: Any) -> Tensor | None:
        chosen = self._columns.select(columns)
        if not len(self) or set(chosen.schema.types) != {kind}:
            return None
        blocks = [np.asarray(memoryview(block.to_tensor())) for block in chosen.to_batches() if len(block)]
        return torch.from_numpy(np.concatenate(blocks))

    def _from_text(self, columns: Sequence[int], gaps: bool = False) -> Tensor:
        if not len(self) or not columns:
            return torch.zeros(len(self), len(columns), dtype=torch.float64)
        text = pa.chunked_array([chunk for column in columns for chunk in self.text(column).chunks])
        missing = cells.is_missing(text) if gaps else None
        values = cells.parse_numbers(
            text if missing is None else pc.if_else(pa.array(missing), "0", text),
            self.point_is_usual,
            lambda at, cause: self.cell_error(at % len(self), columns[at // len(self)], cause),
        )
        values = values if missing is None else np.where(missing, np.nan, values)
        return torch.from_numpy(values.reshape(len(columns), len(self)).T.copy())

    def _require(self, good: Tensor, columns: Sequence[int], cause: str) -> None:
        if not good.all():
            row, at = (~good).nonzero()[0].tolist()
            raise self.cell_error(row, columns[at], cause)
