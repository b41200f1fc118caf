"""Say whether data is poisoned, with no ground truth, no clean reference and no setting."""

from gbd.defenses.audit.defense import Audit
from gbd.defenses.audit.entry import audit
from gbd.defenses.audit.findings import Findings, Sketch, Suspect

__all__ = ["Audit", "Findings", "Sketch", "Suspect", "audit"]
