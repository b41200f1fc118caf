"""Defenses against backdoors. Each is fitted on training data alone, and gives a `Guard`."""

from gbd.defenses.audit import Audit
from gbd.defenses.base import Defense
from gbd.defenses.dmgnn import DMGNN
from gbd.defenses.guard import Guard
from gbd.defenses.losplit import LoSplit
from gbd.defenses.mad import MAD, MADDistance, MADEntropy, MADStd
from gbd.defenses.od import OD
from gbd.defenses.prune import Prune, PruneLD
from gbd.defenses.rigbd import RIGBD
from gbd.defenses.signal import Signal
from gbd.defenses.storage import load
from gbd.defenses.subsample import Subsample
from gbd.defenses.view import View
from gbd.defenses.xgbd import XGBD

__all__ = [
    "DMGNN",
    "MAD",
    "OD",
    "RIGBD",
    "XGBD",
    "Audit",
    "Defense",
    "Guard",
    "LoSplit",
    "MADDistance",
    "MADEntropy",
    "MADStd",
    "Prune",
    "PruneLD",
    "Signal",
    "Subsample",
    "View",
    "load",
]
