"""A real scheduler and two workers on loopback. The workers start in an empty folder of their own."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from gbd.experiments import Folder, sweep
from tests.experiments.studies import wait_until

distributed = pytest.importorskip("distributed", reason='needs the "cluster" extra')


@pytest.fixture
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("cluster")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **local) as scheduler:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--local-directory", str(home)]
        workers = [subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            wait_until(lambda: len(scheduler.scheduler.workers) == 2)
            yield SimpleNamespace(address=scheduler.scheduler_address, workers=workers)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_sweep_outlives_a_killed_worker_and_shares_its_results(study, own, cluster):
    config = {"dataset": "tiny.npz", "attack": own.attack, "defense": own.defense, "epochs": 2}
    config |= {"model": ["gcn", "gin"], "seeds": "0-2"}
    own.cause("hang")
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(sweep, config, "out", scheduler=cluster.address)
        wait_until(lambda: own.calls("hanging") or running.done())
        own.cause("")
        for worker in cluster.workers:
            if [str(worker.pid)] == own.calls("hanging")[:1]:
                worker.kill()
        results = running.result(timeout=300)

    assert results.failures == []
    assert sorted(worker.poll() is None for worker in cluster.workers) == [False, True]
    assert str(os.getpid()) not in own.calls("defend-0")
    assert [len(own.calls(f"learn-{seed}")) for seed in range(3)] == [1] * 3
    assert results.records == Folder("out").records() == sweep(config, workers=1).records

    # What the workers computed came home, and goes out again.
    assert list(Path("out/shared").rglob("attack-*.gbd"))
    learned = own.calls("learn-0")
    assert len(sweep(config | {"model": "sage", "seeds": 0}, "out", scheduler=cluster.address).records) == 1
    assert own.calls("learn-0") == learned

    own.file.write_text(own.file.read_text().replace("MARK = 1.0", "MARK = 22.0"))
    edited = sweep(config | {"seeds": 0}, "out", scheduler=cluster.address)
    assert [record["mark"] for record in edited.records] == [22.0] * 2
