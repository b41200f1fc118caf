"""A study that takes a moment, and a user's module to go with it."""

import json
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

import gbd
from gbd.data import synthetic


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    gbd.save(synthetic.molecules(80, seed=0), tmp_path / "tiny.npz")
    return {"dataset": "tiny.npz", "attack": "random", "select": "random", "epochs": 2, "seeds": "0-1"}


@pytest.fixture
def own(study, tmp_path):
    """own_classes.py under a name that nothing has imported yet."""
    module = f"mine_{uuid.uuid4().hex[:8]}"
    notes = tmp_path / "notes"
    notes.mkdir()
    yield SimpleNamespace(
        module=module,
        file=Path(shutil.copy(Path(__file__).with_name("own_classes.py"), tmp_path / f"{module}.py")),
        notes=notes,
        attack={"name": f"{module}:Stamp", "notes": str(notes)},
        defense={"name": f"{module}:Trouble", "log": str(notes)},
        cause=(notes / "trouble").write_text,
        calls=lambda name: (notes / name).read_text().split() if (notes / name).exists() else [],
    )
    sys.modules.pop(module, None)


def write_study(config, path="study.toml"):
    def spell(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {spell(each)}" for key, each in value.items()) + "}"
        return f"[{', '.join(map(spell, value))}]" if isinstance(value, list) else json.dumps(value)

    Path(path).write_text("".join(f"{key} = {spell(value)}\n" for key, value in config.items()))
    return str(path)


def start_gbd(*words, **popen):
    command = [sys.executable, "-m", "gbd.cli", *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen)


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
