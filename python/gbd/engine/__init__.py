"""How networks are computed fast: plans, fused steps, compression and CUDA capture."""
