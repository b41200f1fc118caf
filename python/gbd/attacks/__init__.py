"""Backdoor attacks on graph and node classification."""

from gbd.attacks.base import Attack, Backdoor, Poisoning, Truth, load

__all__ = ["Attack", "Backdoor", "Poisoning", "Truth", "load"]
