"""Data in files: the formats, downloads, saving, and cleaned copies."""

from gbd.io.loading import load
from gbd.io.options import ReadOptions
from gbd.io.saving import save

__all__ = ["ReadOptions", "load", "save"]
