import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from gbd.kernels import row_std

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the threads from /proc")


def started_by(call):
    before = set(os.listdir("/proc/self/task"))
    call()
    return len(set(os.listdir("/proc/self/task")) - before)


def test_kernels_run_on_torchs_team_in_any_thread(threads):
    """OpenMP gives each calling thread a team of its own, so a new thread shows who starts one."""
    x = torch.ones(4096, 1024)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(started_by, lambda: row_std(x)).result() == threads - 1
        assert pool.submit(started_by, x.exp).result() == 0
