"""Subgraph backdoors for graph classification, from parts that combine freely."""
