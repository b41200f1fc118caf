"""Which gbd computes a result. Its version does not say, since anyone may edit a built-in method."""

import hashlib
import time
import uuid
from functools import cache
from pathlib import Path

import gbd
from gbd.engine import native_source_hash

_NO_PART_IN_RESULTS = ("cli", "report")
_THIS_PROCESS = uuid.uuid4().hex


@cache
def own_code() -> str:
    """A hash of the Python and the C++ source. It is kept until `cache_clear`, and so through a study."""
    home, summary = Path(gbd.__file__).parent, hashlib.sha256(native_source_hash().encode())
    for file in sorted(home.rglob("*.py")):
        if file.relative_to(home).parts[0] not in _NO_PART_IN_RESULTS:
            summary.update(file.read_bytes())
            # Such a file may not be what was loaded, so no other process may take these results for its own.
            if gbd._IMPORTED_AT < file.stat().st_mtime <= time.time():
                summary.update(_THIS_PROCESS.encode())
    return summary.hexdigest()[:16]
