"""To and from the objects of PyG, networkx and scipy. Each module imports its library when first used."""
