"""Defenses for node classification."""
