"""gbd.save: data to TU, npz or CSV files that load as the same data."""

import re
import tempfile
import zipfile
from pathlib import Path

from gbd import archive
from gbd.data.formats import csv, csv_writer, extras, npz, tu
from gbd.data.formats.folder import Folder
from gbd.data.graphs import Graphs
from gbd.data.text.buffer import modest_address_space
from gbd.errors import DataError, SettingError

FORMATS = ("tu", "npz", "csv")


def save(data: Graphs, path: archive.PathLike, format: str | None = None) -> None:
    """Write `data` atomically, as an .npz file, or as a folder or .zip of "csv" or "tu" files.

    The format defaults to npz for an .npz path, to tu for a set of graphs in a .zip, and else to csv.
    Only what gbd itself saved is ever replaced, and never the files that `data` came from.
    """
    if not isinstance(data, Graphs):
        raise TypeError(f"data must be a GraphSet or a NodeGraph, not {type(data).__name__}")
    path = Path(path).expanduser().resolve()
    format = _format(data, path, format)
    try:
        _check_target(data, path)
        data = data.to("cpu")
        if format == "npz":
            arrays = npz.arrays_of(data)
            rest = extras.difference(data, npz.read(path, arrays, "refuse"))
            archive.write_arrays(path, {**arrays, **archive.pack_state(rest, extras.KIND)})
        else:
            _save_text(data, path, format)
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
    return format


def _check_target(data: Graphs, path: Path) -> None:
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
            written = archive.load_state(path / extras.FILE, extras.KIND).get("files", ())
            return all(entry.name in written for entry in path.iterdir())
        if path.suffix.lower() == ".npz":
            return "fields" in archive.load_state(path, extras.KIND)
        with archive.open_zip(path) as members:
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
            tu.write(data, folder)
        else:
            csv_writer.write(data, folder)
        plain = (tu.read if format == "tu" else csv.read)(Folder(folder), "refuse")
    except DataError as error:
        cause = str(error).replace(str(folder), folder.name)
        raise DataError(f"cannot save this data as {format} ({cause}); save it as .npz") from None
    files = sorted(entry.name for entry in folder.iterdir())
    archive.save_state(folder / extras.FILE, {**extras.difference(data, plain), "files": files}, extras.KIND)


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
