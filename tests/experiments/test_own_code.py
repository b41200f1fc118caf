import os
import shutil
import time
from pathlib import Path

import gbd
from gbd.experiments import Folder, sweep


def test_results_are_reused_only_under_the_same_source(tmp_path, monkeypatch):
    """A copy of the source stands in for the package, which other tests are running."""
    source = shutil.copytree(
        Path(gbd.__file__).parent, tmp_path / "gbd", ignore=shutil.ignore_patterns("*.so")
    )
    monkeypatch.setattr(gbd, "__file__", str(source / "__init__.py"))
    study = {"dataset": gbd.data.synthetic.molecules(20), "attack": "random", "epochs": 1, "workers": 1}

    def reused_after(name, text, when=0):
        (source / name).write_text((source / name).read_text() + text)
        os.utime(source / name, (when, when))
        return sweep(study, tmp_path / "out").reused

    try:
        assert [reused_after("report/plots.py", "# edited") for _ in range(2)] == [0, 1]
        assert reused_after("attacks/graph/placement.py", "# edited") == 0
        assert (len(Folder(tmp_path / "out").records()), Folder(tmp_path / "out").outdated()) == (1, 1)
        assert len(list(tmp_path.glob("out/shared/*"))) == 2
        # Written since gbd was imported, it need not be the code that runs.
        assert reused_after("attacks/graph/placement.py", "", when=time.time()) == 0
    finally:
        gbd.experiments.own_code.own_code.cache_clear()
