"""The audit as a defense, and what it returns. `gbd.auditing` has its workings."""

from gbd.auditing import Audit, Findings, Sketch, Suspect, audit

__all__ = ["Audit", "Findings", "Sketch", "Suspect", "audit"]
