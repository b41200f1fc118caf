import os
import subprocess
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


WITHOUT_GLOBAL_OPENMP = """
import ctypes
ctypes.RTLD_GLOBAL = ctypes.RTLD_LOCAL
import torch
assert not hasattr(ctypes.CDLL(None), "GOMP_parallel")
from tests.test_threads import row_std, started_by, ThreadPoolExecutor
torch.set_num_threads(3)
x = torch.ones(4096, 1024)
print(ThreadPoolExecutor(1).submit(started_by, lambda: (torch.get_num_threads(), row_std(x))).result())
"""


def test_kernels_find_an_openmp_that_torch_keeps_to_itself():
    """As a torch without MKL does."""
    done = subprocess.run([sys.executable, "-c", WITHOUT_GLOBAL_OPENMP], capture_output=True, text=True)
    assert done.stdout == "2\n", done.stderr
