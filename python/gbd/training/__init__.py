"""Training for graph and node classification."""

from gbd.engine.adam import Adam
from gbd.engine.stepper import Stepper
from gbd.training.entry import train
from gbd.training.fit import Fit
from gbd.training.settings import SETTINGS, Model, resolve_settings

__all__ = ["SETTINGS", "Adam", "Fit", "Model", "Stepper", "resolve_settings", "train"]
