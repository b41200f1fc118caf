"""Data in files: the formats, downloads, saving, and cleaned copies."""

from gbd.io.loading import load
from gbd.io.saving import save

__all__ = ["load", "save"]
