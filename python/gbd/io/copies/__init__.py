"""A cleaned copy of the user's own files: cell for cell, less the changes.

A container holds float32 values and merged, undirected edges, so the copy is never written from one.
"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from gbd.archive import ledger, save_state
from gbd.archive.arrays import ARRAY_FLOOR_BYTES, open_zip, read_arrays
from gbd.archive.state import pack_state
from gbd.data.cleaning import Cleaning
from gbd.data.graphs import Graphs
from gbd.errors import DataError
from gbd.io.copies import csv_copy, network_copy, npz_copy, tu_copy
from gbd.io.formats import amazon, csv, extras, network, npz, tu
from gbd.io.formats.folder import Folder
from gbd.io.options import options_of
from gbd.io.reading import opened, read, read_plain, reader_of
from gbd.io.saving import format_for, save
from gbd.io.target import check_target, replacing

_COPIERS = {"csv": csv_copy, "tu": tu_copy}


def keeps_format(data: Graphs, path: Path, format: str | None) -> bool:
    """Whether a copy is of the data's own files: unless `format` or an .npz `path` asks for another."""
    asked = format_for(data, path, format)
    if not data.origin:
        return False
    with opened(Path(data.origin)) as source:
        own = _format_of(source)
    network.check_suffix(path, own)
    return own is not None and (own == asked or not (format or asked == "npz"))


def write_cleaned(cleaning: Cleaning, path: Path, format: str | None = None) -> list[str]:
    """The data must be as it was read, and on the CPU. Returns notes."""
    data = cleaning.data
    if not keeps_format(data, path, format):
        save(cleaning.applied(), path, format)
        return [
            "It is a conversion, and so holds the data as gbd reads it: undirected, and with float32 values."
        ]
    check_target(data, path)
    if path.suffix.lower() in network.SUFFIXES:  # such a file cannot hold a ledger, so its folder does
        with opened(Path(data.origin)) as source, tempfile.TemporaryDirectory(prefix="gbd-") as scratch:
            _copy_network(cleaning, source, new := Path(scratch) / path.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            ledger.write_files(path.parent, {path.name: new.read_bytes()})
        return []
    with opened(Path(data.origin)) as source, replacing(path) as new:
        return _copy(cleaning, source, str(_format_of(source)), new)


def _format_of(source: Path) -> str | None:
    """None for the publishers' own layouts, which have no way to say that a label was removed."""
    if source.is_dir():
        reader = reader_of(Folder(source))
        return "csv" if reader is csv.read else "tu" if reader is tu.read else None
    if source.suffix.lower() in network.SUFFIXES:
        return source.suffix.lower()
    with open_zip(source, ARRAY_FLOOR_BYTES) as archive:
        return None if f"{amazon.MARK}.npy" in archive.namelist() else "npz"


def _copy(cleaning: Cleaning, source: Path, format: str, new: Path) -> list[str]:
    if format in network.SUFFIXES:
        _copy_network(cleaning, source, new / source.name)
        return []
    if format == "npz":
        new = new / source.name if new.is_dir() else new
        if cleaning.changes_anything:
            _finish(cleaning, new, has_extras=npz_copy.write(cleaning, source, new))
        else:
            shutil.copyfile(source, new)
        return []
    folder, copier = Folder(source), _COPIERS[format]
    copied = [folder.file(name) for name in (*copier.names(folder), extras.FILE) if name in folder]
    for file in copied:
        shutil.copyfile(file, new / file.name)
    if cleaning.changes_anything:
        for file, content in copier.edited(cleaning, folder).items():
            (new / file.name).write_bytes(content)
        _finish(cleaning, new, has_extras=extras.FILE in folder)
    others = [entry.name for entry in (*folder.ending(""), *folder.folders()) if entry not in copied]
    return [f"It leaves out what gbd does not read: {', '.join(others)}."] if others else []


def _copy_network(cleaning: Cleaning, source: Path, new: Path) -> None:
    if not cleaning.changes_anything:
        shutil.copyfile(source, new)
        return
    network_copy.write(cleaning, source, new)
    # Features are not compared, since a category may have lost a value, and so a column.
    _finish(replace(cleaning, x=cleaning.data.x), new, has_extras=False)


def _finish(cleaning: Cleaning, new: Path, has_extras: bool) -> None:
    """Check the copy by reading it, and bring the extras of data that gbd saved up to date."""
    cleaned, options = cleaning.applied(), options_of(cleaning.data)
    if has_extras and new.is_file():  # the extras, by which the reader knows gbd's own file, are yet to come
        plain = npz.read(new, read_arrays(new), options, is_own=True)
    else:
        plain, _ = read_plain(new, options)
    fills_move = options.missing == "median"  # a new value shifts its column's median
    if not _agree(plain, cleaned, overwrites=cleaning.x is not cleaning.data.x and not fills_move):
        raise DataError(
            f"{cleaned.origin}: its cleaned copy would not read as it should; has it just changed?"
        )
    if not has_extras:
        return
    if (stored := read(Path(cleaned.origin), options)).feature_source != cleaned.feature_source:
        cleaned = replace(cleaning, data=stored, x=stored.x).applied()  # --features was for the audit alone
    rest = extras.difference(cleaned, plain)
    if new.is_dir():
        save_state(new / extras.FILE, rest, extras.KIND)
    else:
        npz_copy.append(new, pack_state(rest, extras.KIND))


def _agree(plain: Graphs, cleaned: Graphs, overwrites: bool) -> bool:
    if not (plain.edge_index.equal(cleaned.edge_index) and (plain.y < 0).equal(cleaned.y < 0)):
        return False
    if not overwrites or not plain.feature_source == cleaned.feature_source == "given":
        return True
    return not (plain.x.to_sparse() - cleaned.x.to_sparse()).coalesce().values().any()
