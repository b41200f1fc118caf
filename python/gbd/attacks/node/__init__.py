"""Attacks on node classification."""
