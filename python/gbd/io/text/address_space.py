"""Lets files load under `ulimit -v`, where the 1 GB that Arrow's allocator reserves can leave too little."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa


@contextmanager
def modest_address_space() -> Iterator[None]:
    """While addresses are capped, Arrow uses the system's allocator, which reserves only what it needs."""
    before = pa.default_memory_pool()
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        pa.set_memory_pool(before)
