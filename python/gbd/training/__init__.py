"""Training for graph and node classification."""

from gbd.training.adam import Adam
from gbd.training.entry import train
from gbd.training.fit import Fit
from gbd.training.settings import SETTINGS, Model, resolve_settings
from gbd.training.stepper import Stepper

__all__ = ["SETTINGS", "Adam", "Fit", "Model", "Stepper", "resolve_settings", "train"]
