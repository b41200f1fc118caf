"""The `gbd` command as a process of its own."""

import gc

from gbd.cli import main


def console() -> int:
    status = main()
    gc.freeze()  # or Python searches all of torch's objects for cycles on its way out, for half a second
    return status


if __name__ == "__main__":
    raise SystemExit(console())
