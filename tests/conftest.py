import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import HealthCheck, settings

from gbd import _native

settings.register_profile(
    "gbd",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("GBD_EXAMPLES", "25")),
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("gbd")
os.environ["GBD_OFFLINE"] = "1"  # a test that downloads lifts this, for its own local server


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets."""
    folder = os.environ.get("GBD_DATA")
    if not folder or not (Path(folder) / "NCI1").is_dir():
        pytest.skip("needs the real data sets: set GBD_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture(params=[*_native.instruction_sets(), "emulated", "cuda"])
def device(request, monkeypatch):
    """Runs a test on each back end: every instruction set, the CUDA kernels on an emulator, and CUDA."""
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
        yield _native.resolve_device("cuda")
    elif request.param == "emulated":
        emulated = pytest.importorskip(
            "gbd._native._cuda_on_host", reason="needs a build with GBD_CUDA_EMULATOR=ON"
        )
        monkeypatch.setattr(_native, "_host", SimpleNamespace(**vars(_native.host()) | vars(emulated)))
        yield torch.device("cpu")
    else:
        with _native.using_instruction_set(request.param):
            yield torch.device("cpu")


@pytest.fixture(params=[1, 3], ids=lambda count: f"{count}-threads")
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)
