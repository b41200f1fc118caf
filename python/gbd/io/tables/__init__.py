"""Graphs and molecules in tables: which file and which column has which role."""
