"""Imports each module of gbd in a fresh process, and prints what that changed."""

# ruff: noqa: E401, E402, F401, I001, SIM117
import contextlib, importlib, io, json, locale, logging, multiprocessing
import os, pkgutil, random, signal, sys, threading, warnings


def python_state():
    return {
        "random": random.getstate(),
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "floating point": (sys.float_info.min / 4, 5e-324 * float("1"), float("0.1") / 3, -float("0.1") / 3),
        "threads": threading.active_count(),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "start method": multiprocessing.get_start_method(allow_none=True),
        "process": (os.getcwd(), locale.setlocale(locale.LC_NUMERIC), sys.stdout, sys.stderr),
        "warnings": list(warnings.filters),
        "environment": dict(os.environ),
        "hooks": (list(sys.path), sys.excepthook, sys.getrecursionlimit()),
    }


def library_state():
    return {
        "torch seed": torch.get_rng_state().tolist(),
        "numpy seed": numpy.random.get_state()[1].tolist(),
        "torch threads": (torch.get_num_threads(), torch.get_num_interop_threads()),
        "pools": sorted((pool["filepath"], pool["num_threads"]) for pool in threadpoolctl.threadpool_info()),
        "arrow threads": (pyarrow.cpu_count(), pyarrow.io_thread_count()),
        "torch modes": (
            torch.get_default_dtype(),
            torch.is_grad_enabled(),
            torch.are_deterministic_algorithms_enabled(),
            torch.get_float32_matmul_precision(),
            torch.sparse.check_sparse_tensor_invariants.is_enabled(),
            torch.cuda.is_initialized(),
        ),
        "numpy modes": (numpy.geterr(), numpy.get_printoptions()),
        "matplotlib": repr(dict.items(matplotlib.rcParams)),  # reading the back end's entry would choose one
    }


changed = []


def check(name, state):
    if name in sys.modules:
        return
    before = state()
    importlib.import_module(name)
    changed.extend(f"{name}: {key}" for key, value in state().items() if value != before[key])


check("gbd", python_state)
check("gbd.cli", python_state)

# Some of these add warnings filters, environment variables or paths for their own use.
before = python_state()
import matplotlib.figure, networkx, numpy, pandas, pyarrow.compute, pyarrow.csv
import threadpoolctl, torch, torch_geometric
import scipy.stats, jinja2, pooch, requests

after = python_state()
changed += [
    f"libraries: {key}" for key in ("random", "logging", "floating point") if after[key] != before[key]
]

with contextlib.redirect_stderr(type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()):
    with importlib.import_module("gbd._utils.progress").working("which imports rich"):
        pass
changed += ["progress: random"] * (random.getstate() != after["random"])
with contextlib.suppress(ImportError):
    import distributed

import gbd

names = [each.name for each in pkgutil.iter_modules(gbd.__path__, "gbd.")]
for name in names:
    if name.startswith("gbd._native.") or (
        name.endswith(("cluster", "cluster_worker")) and "distributed" not in sys.modules
    ):
        continue
    check(name, lambda: python_state() | library_state())
    names += [
        each.name for each in pkgutil.iter_modules(getattr(sys.modules[name], "__path__", []), f"{name}.")
    ]

before = python_state() | library_state()
gbd.kernels.entropy(torch.zeros(2, 2))  # the native core is loaded by now
changed += [
    f"first call: {key}" for key, value in (python_state() | library_state()).items() if value != before[key]
]
print(json.dumps({"changed": changed, "names": names}))
