"""The files of a data set, found in any letter case."""

import re
from pathlib import Path

from gbd.errors import DataError

_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml|<!--|<!doctype html|<html|<head|<body)", re.IGNORECASE)


def refuse_web_page(path: Path) -> None:
    with path.open("rb") as stream:
        if _WEB_PAGE.match(stream.read(512)):
            raise DataError(f"{path}: this is an HTML page, not data; a failed download may have saved it")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._entries = {
            entry.name.lower(): entry
            for entry in sorted(path.iterdir(), reverse=True)
            if not entry.name.startswith((".", "__MACOSX"))
        }

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._entries

    def ending(self, suffix: str) -> list[Path]:
        return sorted(
            entry for name, entry in self._entries.items() if name.endswith(suffix) and entry.is_file()
        )

    def folders(self) -> list[Path]:
        return sorted(entry for entry in self._entries.values() if entry.is_dir())

    def folder(self, name: str) -> "Folder":
        if name not in self or not self._entries[name.lower()].is_dir():
            raise DataError(f"{self.path / name}: the folder is missing")
        return Folder(self._entries[name.lower()])

    def file(self, name: str) -> Path:
        """The path of a file that must be there."""
        if name not in self or not self._entries[name.lower()].is_file():
            raise DataError(f"{self.path / name}: the file is missing")
        refuse_web_page(self._entries[name.lower()])
        return self._entries[name.lower()]

    def read(self, name: str) -> tuple[Path, bytes]:
        path = self.file(name)
        return path, path.read_bytes()
