"""gbd.save: data to TU, npz or CSV files that load as the same data."""

import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from gbd.archive import PathLike, load_state, pack_state, save_state
from gbd.archive.arrays import open_zip, write_arrays
from gbd.data.formats import csv, csv_writer, extras, npz, npz_writer, tu, tu_writer
from gbd.data.formats.folder import Folder
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs, check_graphs
from gbd.data.text.buffer import modest_address_space
from gbd.errors import DataError, SettingError
from gbd.global_state import torch_defaults

FORMATS = ("tu", "npz", "csv")
_FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".pt")


@torch_defaults()
def save(data: Graphs, path: PathLike, format: str | None = None) -> None:
    """Write `data` atomically, as an .npz file, or as a folder or .zip of "csv" or "tu" files.

    The format defaults to npz for an .npz path, to tu for a set of graphs in a .zip, and else to csv.
    Only what gbd itself saved is ever replaced, and never the files that `data` came from.
    """
    format = check_target(data, path, format)
    data, path = data.to("cpu"), _resolved(path)
    with _writing(path):
        if format == "npz":
            arrays = npz_writer.arrays_of(data)
            rest = extras.difference(data, npz.read(path, arrays, "refuse"))
            write_arrays(path, {**arrays, **pack_state(rest, extras.KIND)})
        else:
            _save_text(data, path, format)


def check_target(data: Graphs, path: PathLike, format: str | None = None) -> str:
    """Refuse what `save` would refuse before it writes, and return the format that it would use."""
    check_graphs(data)
    format = _format(data, path := _resolved(path), format)
    with _writing(path):
        _check_replaceable(data, path)
    return format


def _resolved(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror or error}") from None


def _format(data: Graphs, path: Path, format: str | None) -> str:
    suffix = path.suffix.lower()
    if format is None:
        format = "npz" if suffix == ".npz" else "tu" if suffix == ".zip" and data.task == "graph" else "csv"
    if format not in FORMATS:
        raise SettingError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    if (format == "npz") != (suffix == ".npz"):
        raise SettingError(f"path must end in .npz if and only if format is 'npz', and is {path.name!r}")
    if suffix in _FILE_SUFFIXES:
        raise SettingError(
            f"path is {path.name!r}, but a graph is several {format} files: name a folder, a .zip or an .npz"
        )
    if format == "tu" and data.task == "node":
        raise DataError("the TU format holds sets of graphs, and this is one graph with node labels")
    return format


def _check_replaceable(data: Graphs, path: Path) -> None:
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    origin = Path(data.origin) if data.origin else None
    if origin and origin.exists():
        inside, around = [origin, *origin.parents], [path, *path.parents]
        if any(map(path.samefile, inside)) or any(map(origin.samefile, around)):
            raise DataError(f"{path}: the data was read from here, and gbd never writes over its input")
    if not _saved_by_gbd(path):
        raise DataError(f"{path}: it exists and is not only what gbd saved; remove it or choose another path")


def _saved_by_gbd(path: Path) -> bool:
    try:
        if path.is_dir():
            written = load_state(path / extras.FILE, extras.KIND).get("files", ())
            return all(entry.name in written for entry in path.iterdir())
        if path.suffix.lower() == ".npz":
            return "fields" in load_state(path, extras.KIND)
        with open_zip(path) as members:
            return f"{path.stem}/{extras.FILE}" in members.namelist()
    except DataError:
        return False


def _save_text(data: Graphs, path: Path, format: str) -> None:
    zipped = path.suffix.lower() == ".zip"
    name = re.sub(r"^[.]+", "", path.stem if zipped else path.name) or "data"
    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, so that the last step is a rename.
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=path.parent) as scratch:
        folder = Path(scratch) / "new" / name
        folder.mkdir(parents=True)
        _write_folder(data, folder, format)
        if zipped:
            _pack(folder, folder.parent.with_suffix(".zip")).replace(path)
        else:
            _swap(folder, path, Path(scratch) / "old")


@modest_address_space()
def _write_folder(data: Graphs, folder: Path, format: str) -> None:
    (folder / extras.FILE).touch()  # by which the reader knows that formulas are escaped
    try:
        if format == "tu":
            tu_writer.write(cast(GraphSet, data), folder)
        else:
            csv_writer.write(data, folder)
        plain = (tu.read if format == "tu" else csv.read)(Folder(folder), "refuse")
    except DataError as error:
        cause = str(error).replace(str(folder), folder.name)
        raise DataError(f"cannot save this data as {format} ({cause}); save it as .npz") from None
    files = sorted(entry.name for entry in folder.iterdir())
    save_state(folder / extras.FILE, {**extras.difference(data, plain), "files": files}, extras.KIND)


def _pack(folder: Path, path: Path) -> Path:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for file in sorted(folder.iterdir()):
            packed.write(file, f"{folder.name}/{file.name}")
    return path


def _swap(folder: Path, path: Path, aside: Path) -> None:
    """A rename cannot replace a folder with files in it, so the old one steps aside first."""
    if path.exists():
        path.rename(aside)
    try:
        folder.rename(path)
    except BaseException:
        if aside.exists():
            aside.rename(path)
        raise
