"""Fetches a public data set into the cache, once, and only if it can be read."""

import os
from pathlib import Path
from typing import Any

import platformdirs

from gbd._utils.progress import Task, working
from gbd.archive import atomic_write
from gbd.errors import DataError
from gbd.io.catalog import Source
from gbd.io.options import ReadOptions
from gbd.io.reading import holds_data, read

_TIMEOUT_SECONDS = 30
_RETRIES = 2
_FINAL_STATUSES = (401, 403, 404, 410)


def cache_folder() -> Path:
    return Path(os.environ.get("GBD_CACHE") or platformdirs.user_cache_path("gbd")).expanduser()


def download(source: Source) -> Path:
    """The set's folder, which appears whole or not at all. Of several processes, one downloads."""
    from filelock import FileLock

    home = cache_folder() / source.name
    if os.environ.get("GBD_OFFLINE", "0") not in ("", "0"):
        raise _by_hand(source, home, "GBD_OFFLINE is set")
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(home.with_name(f".{source.name}.lock")):
            if not holds_data(home):
                with atomic_write(home / "raw" if home.is_dir() else home) as scratch:
                    _fetch_all(source, home, scratch if home.is_dir() else scratch / "raw")
    except OSError as error:
        raise DataError(
            f"cannot write to the cache {home.parent} ({error.strerror}); set GBD_CACHE"
        ) from None
    return home


def _fetch_all(source: Source, home: Path, folder: Path) -> None:
    import requests

    folder.mkdir(parents=True)
    mirror = os.environ.get("GBD_MIRROR", "").rstrip("/")
    for file, public_url in source.urls.items():
        url = f"{mirror}/{file}" if mirror else public_url
        try:
            _fetch(url, folder / file)
        except (requests.HTTPError, _RefusedError) as error:
            status = error.response.status_code if error.response is not None else None
            if status == requests.codes.not_found:
                raise DataError(f"found no data set {source.name!r}: {url} gave HTTP 404") from None
            raise _by_hand(source, home, f"{url} gave HTTP {status}") from None
        except requests.exceptions.ChunkedEncodingError:
            raise _by_hand(source, home, f"the download of {url} was cut off") from None
        except requests.RequestException as error:
            raise _by_hand(source, home, f"no connection: {type(error).__name__}") from None
    try:
        read(folder, ReadOptions(repeats="first"))
    except DataError as error:
        cause = str(error).replace(f"{folder}{os.sep}", "").removeprefix(f"{folder}: ")
        raise DataError(f"the download of {source.name} cannot be used, and was not kept: {cause}") from None


class _RefusedError(Exception):
    """An answer that asking again would not change. pooch retries after every error of requests."""

    def __init__(self, response: Any) -> None:
        self.response = response


def _fetch(url: str, path: Path) -> None:
    import pooch
    import requests

    def attempt(url: str, scratch: str, _: object) -> None:
        try:
            with working(f"Downloading {path.name}") as task:
                pooch.HTTPDownloader(_Bar(task), chunk_size=1 << 16, timeout=_TIMEOUT_SECONDS)(
                    url, scratch, None
                )
        except requests.HTTPError as error:
            if error.response is not None and error.response.status_code in _FINAL_STATUSES:
                raise _RefusedError(error.response) from None
            raise

    files = pooch.Pooch(path.parent, "", {path.name: None}, {path.name: url}, retry_if_failed=_RETRIES)
    log = pooch.get_logger()
    was_disabled, log.disabled = log.disabled, True
    try:
        files.fetch(path.name, downloader=attempt)
    finally:
        log.disabled = was_disabled
    path.chmod(path.parent.stat().st_mode & 0o666)  # pooch leaves it private, and a cache may be shared


class _Bar:
    """What pooch asks of a progress bar. It sets `total`, to 0 if the server does not say."""

    def __init__(self, task: Task) -> None:
        self.total = 0
        self.update = lambda size: task.advance(size, self.total or None)
        self.reset = self.close = lambda: None


def _by_hand(source: Source, home: Path, cause: str) -> DataError:
    files = ", ".join(url if url.endswith(file) else f"{url} as {file}" for file, url in source.urls.items())
    return DataError(
        f"{source.name} is not on this computer and was not downloaded ({cause}); "
        f"save {files} in {home / 'raw'} or in $GBD_DATA/{source.name}/raw"
    )
