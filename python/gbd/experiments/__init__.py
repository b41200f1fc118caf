"""Studies: their configuration, their runner and their stored records."""
