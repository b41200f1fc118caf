"""Defenses for graph classification."""
