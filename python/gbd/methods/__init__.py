"""What attacks and defenses stand on: settings, the registry, guards and signals."""
