"""Whatever a release has stored opens whole, and gives what it gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import gbd
from gbd.cli import main
from tests.stored.samples import as_json, samples

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("version-*"))
CASES = [
    pytest.param(home, path, given_by, id=path.relative_to(HERE).as_posix())
    for home in RELEASES
    for path, given_by in sorted(samples(home).items())
]


@pytest.mark.parametrize(("home", "path", "given_by"), CASES)
def test_a_stored_file_gives_what_it_gave(home, path, given_by):
    expected = json.loads(np.load(home / "expected.npz")[path.relative_to(home).as_posix()].item())
    found = as_json(given_by(path))
    for name, value in expected.items():
        if name == "triggered.x":  # a generator's products round as the processor does
            np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=1e-5)
        else:
            assert found[name] == value, name


@pytest.mark.parametrize("home", RELEASES, ids=lambda home: home.name)
def test_no_sample_is_missing(home):
    assert {path.relative_to(home).as_posix() for path in samples(home)} == {*np.load(home / "expected.npz")}


@pytest.mark.parametrize("home", RELEASES, ids=lambda home: home.name)
def test_a_stored_study_is_reported_and_a_stored_attack_is_run(home, tmp_path, capsys):
    study = shutil.copytree(home / "study", tmp_path / "study")
    assert main(["report", str(study)]) == 0
    assert "subsample" in capsys.readouterr().out
    results = gbd.experiments.sweep({"backdoor": home / "attacks" / "sba.gbd", "epochs": 2}, workers=1)
    assert [record["hosts"] for record in results.records] == [4]


@pytest.mark.parametrize("name", ["molecules.npz", "molecules-csv", "molecules-tu.zip"])
def test_labels_stored_without_names_get_them(name):
    names = gbd.load(HERE / "version-1" / "data" / name).feature_names
    assert names == ("label=Br", "label=C", "label=N", "label=O")


def test_a_stored_guard_that_found_nothing_changes_nothing():
    incoming = gbd.load(HERE / "version-1/guards/incoming/node.npz")
    incoming = incoming.replace(x=incoming.x * torch.logspace(0, 9, len(incoming))[:, None])
    assert gbd.defenses.load(HERE / "version-1/guards/node/audit.gbd").filter(incoming) is incoming
