"""Real processes, really killed."""

import os
import signal
import sys
from pathlib import Path

import pytest

from gbd.experiments import Folder, sweep
from tests.experiments.studies import start_gbd, wait_until, write_study

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and /proc")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.filterwarnings("ignore:1 run failed")
@pytest.mark.parametrize(("trouble", "failures"), [("die once", 0), ("die", 1)])
def test_a_dead_worker_costs_at_most_its_own_run(study, own, trouble, failures):
    own.cause(trouble)
    results = sweep(study | {"defense": own.defense, "seeds": "0-3"}, workers=2)
    assert (len(results.records), len(results.failures)) == (4 - failures, failures)
    assert all("died 2 times (Killed)" in failure["cause"] for failure in results.failures)


@pytest.mark.parametrize(("blow", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_same_command_finishes_an_interrupted_sweep(study, own, blow, status):
    file = write_study(study | {"defense": own.defense, "seeds": "0-3", "workers": 2})
    own.cause("hang")
    # A shell that runs the tests in the background makes them ignore Ctrl-C.
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with start_gbd("sweep", file, "--out", "out", start_new_session=True, **restore) as process:
        try:
            wait_until(lambda: own.calls("hanging") and len(list(Path("out/records").glob("[!.]*"))) == 3)
        finally:
            (os.killpg if blow == signal.SIGINT else os.kill)(process.pid, blow)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == status
    assert "Traceback" not in errors
    wait_until(lambda: not is_running(own.calls("hanging")[0]))

    own.cause("")
    resumed = sweep(file, "out")
    assert resumed.reused == 3
    assert resumed.records == Folder("out").records() == sweep(file, "fresh").records


def test_two_sweeps_share_a_folder(study, own):
    config = {"dataset": "tiny.npz", "attack": own.attack, "epochs": 2, "seeds": "0-3", "workers": 2}
    studies = [config | {"model": ["gcn", model]} for model in ("gin", "sage")]
    files = [write_study(each, f"{place}.toml") for place, each in enumerate(studies)]
    for process in [start_gbd("sweep", file, "--out", "out") for file in files]:
        _, errors = process.communicate(timeout=300)
        assert process.returncode == 0, errors
    assert [len(own.calls(f"learn-{seed}")) for seed in range(4)] == [1] * 4

    def order(record):
        return record["model"], record["seed"]

    alone = sweep(config | {"model": ["gcn", "gin", "sage"]}).records
    assert sorted(Folder("out").records(), key=order) == alone
