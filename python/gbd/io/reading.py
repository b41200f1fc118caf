"""Reads whatever format lies at a path."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gbd.archive.arrays import open_zip, read_arrays
from gbd.archive.state import HEADER, Stored, load_stored, unpack_state
from gbd.data.graphs import Graphs
from gbd.errors import DataError
from gbd.io.formats import amazon, extras, flickr, network, npz, ogb, planetoid, tu
from gbd.io.formats.folder import Folder, refuse_web_page
from gbd.io.options import ReadOptions
from gbd.io.tables import files, graphs, single
from gbd.io.text.address_space import modest_address_space

Reader = Callable[[Folder, ReadOptions], Graphs]

_MAX_DEPTH = 4
_EXPECTED = (
    "TU or Planetoid files, tables of nodes and edges, or a zip of those; "
    "or a file that ends in .csv, .parquet, .npz, .graphml or .gexf"
)
_PICKLES = (".pt", ".pth", ".pkl", ".pickle")
_FOR_PICKLES = "; a pickle could run code, so load it yourself if you trust it, and use from_pyg and gbd.save"
_FILE_READERS: dict[str, Callable[[Path, ReadOptions], Graphs]] = {
    **dict.fromkeys(files.SUFFIXES, single.read),
    **dict.fromkeys(network.SUFFIXES, network.read),
}
_USUAL = ReadOptions()


@modest_address_space()
def read(path: Path, options: ReadOptions) -> Graphs:
    """Every error names the file, or else `path`."""
    try:
        with opened(path, options) as found:
            data, stored = read_plain(found, options)
            restored = data if stored is None else extras.restore(data, stored, found)
            return restored.trusted_replace(read_options=options.given(), columns=data.columns)
    except DataError as error:
        raise type(error)(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    except OSError as error:
        raise DataError(f"{error.filename or path}: {error.strerror or error}") from None
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "allocate memory" not in str(error):
            raise
        raise DataError(f"{path}: there is not enough memory to load it") from None


def holds_data(path: Path) -> bool:
    return path.is_file() or (path.is_dir() and _locate(path, _USUAL) is not None)


def reader_of(folder: Folder, options: ReadOptions) -> Reader | None:
    if files.are_named(folder, options):
        return graphs.read
    if tu.names_in(folder):
        return tu.read
    if planetoid.names_in(folder):
        return planetoid.read
    if any(name in folder for name in flickr.FILES):
        return flickr.read
    if ogb.is_in(folder):
        return ogb.read
    return graphs.read if files.are_likely(folder) else None


def _locate(path: Path, options: ReadOptions) -> Path | None:
    """The folder or file with the data: here, in raw/ as PyG has it, or in the only folder or archive."""
    for _ in range(_MAX_DEPTH):
        folder = Folder(path)
        if reader_of(folder, options):
            return path
        inner = [entry for entry in folder.folders() if entry.name.lower() == "raw"]
        inner = inner or folder.ending(".npz") + folder.ending(".zip") + folder.folders()
        inner = inner or [file for suffix in _FILE_READERS for file in folder.ending(suffix)]
        if len(inner) != 1:
            return None
        if (path := inner[0]).is_file():
            return path
    return None


@contextmanager
def opened(path: Path, options: ReadOptions, unzip: bool = True) -> Iterator[Path]:
    """Yield the folder or the file that holds the data. That of a zip is unpacked for so long."""
    found = _locate(path, options) if path.is_dir() else path
    if found is None:
        raise DataError(f"{path}: found no single data set here; expected {_EXPECTED}")
    if found.is_dir() or found.suffix.lower() in (".npz", *_FILE_READERS):
        yield found
    elif found.suffix.lower() == ".zip" and unzip:
        with _unpacked(found) as folder, opened(folder, options, unzip=False) as inner:
            yield inner
    else:
        raise DataError(
            f"{found}: expected {_EXPECTED}{_FOR_PICKLES if found.suffix.lower() in _PICKLES else ''}"
        )


def read_plain(found: Path, options: ReadOptions) -> tuple[Graphs, Stored | None]:
    """What the files at an `opened` place hold, and apart from it the extras that gbd saved with them."""
    if found.is_dir() and (reader := reader_of(folder := Folder(found), options)):
        data = reader(folder, options)
        return data, load_stored(folder.file(extras.FILE), extras.KIND) if extras.FILE in folder else None
    if read_file := _FILE_READERS.get(found.suffix.lower()):
        return read_file(found, options), None
    refuse_web_page(found)
    arrays = read_arrays(found)
    if amazon.MARK in arrays:
        options.allow_only("Amazon and Coauthor files")
        return amazon.read(found, arrays), None
    data = npz.read(found, arrays, options)
    return data, unpack_state(arrays, extras.KIND, found) if HEADER in arrays else None


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    refuse_web_page(path)
    with tempfile.TemporaryDirectory(prefix="gbd-") as scratch:
        unpacked = (
            Path(scratch) / path.name.lstrip(".").rpartition(".")[0]
            if path.stem.strip(".")
            else Path(scratch)
        )
        unpacked.mkdir(exist_ok=True)
        with open_zip(path) as members:
            members.extractall(unpacked)
        try:
            yield unpacked
        except DataError as error:
            raise DataError(str(error).replace(str(unpacked), str(path))) from None
