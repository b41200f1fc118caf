"""A record of what gbd wrote, so that it replaces nothing else, and nothing that was edited since.

A ledger gives a hash for each name. A folder keeps it in a hidden file, and a zip or .npz in its comment.
"""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

from gbd.archive.atomic import atomic_write
from gbd.errors import DataError

FILE = ".gbd-written.json"
_FORMAT = 1

Ledger = dict[str, str]
Files = Mapping[str, bytes]
"""The content for each name, which is relative to a folder."""


def seal(path: Path) -> None:
    """Record all that a new folder or zip holds."""
    ledger = _encoded(_contents(path))
    if path.is_dir():
        (path / FILE).write_bytes(ledger)
    else:
        with zipfile.ZipFile(path, "a") as archive:
            archive.comment = ledger


def check_replaceable(path: Path) -> None:
    """Refuse a folder or zip that is not just as it was sealed, or a file that is not as it was written."""
    if path.is_file() and (entered := _read(path.parent).get(path.name)) and entered == _hash_of(path):
        return
    is_free = not path.exists() or (path.is_dir() and not any(path.iterdir()))
    if not (is_free or ((ledger := _read(path)) and _contents(path).items() <= ledger.items())):
        raise _refusal(path)


def check_files(folder: Path, files: Files) -> None:
    """Refuse what `write_files` would refuse."""
    ledger = _read(folder)
    for name, content in files.items():
        path = folder / name
        if path.exists() and not (path.is_file() and _hash_of(path) in (ledger.get(name), _hash(content))):
            raise _refusal(path)


def write_files(folder: Path, files: Files) -> None:
    """Write into a folder that may hold the user's own files too."""
    check_files(folder, files)
    for name, content in files.items():  # the ledger keeps up, so that a rerun can follow an interruption
        _write(folder / name, content)
        _write(folder / FILE, _encoded(_read(folder) | {name: _hash(content)}))


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as scratch:
        scratch.write_bytes(content)


def _refusal(path: Path) -> DataError:
    return DataError(
        f"{path}: it exists, and nothing shows that gbd wrote it and that it is unchanged; "
        "remove it or choose another path"
    )


def _contents(path: Path) -> Ledger:
    if path.is_dir():
        entries = (entry for entry in path.rglob("*") if entry != path / FILE)
        return {
            entry.relative_to(path).as_posix(): _hash_of(entry) if entry.is_file() else ""
            for entry in entries
        }
    with zipfile.ZipFile(path) as archive:
        members = [[member.filename, member.file_size, member.CRC] for member in archive.infolist()]
    return {"members": _hash(json.dumps(members).encode())}


def _read(path: Path) -> Ledger:
    """Empty where there is none that can be read."""
    try:
        if path.is_dir():
            stored = json.loads((path / FILE).read_bytes())
        else:
            with zipfile.ZipFile(path) as archive:
                stored = json.loads(archive.comment)
        return dict(stored["files"]) if stored["format"] == _FORMAT else {}
    except (OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile):
        return {}


def _encoded(ledger: Ledger) -> bytes:
    return json.dumps({"format": _FORMAT, "files": ledger}).encode()


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _hash_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
