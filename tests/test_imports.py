"""Importing gbd, or any part of it, changes no global state."""

import json
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).with_name("import_everything.py")


def test_imports_change_no_global_state():
    done = subprocess.run([sys.executable, "-P", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert {"gbd.report.figures", "gbd.defenses.audit", "gbd._native"} <= set(found["names"])
    assert found["changed"] == []
