"""The bottom layer: tools that know nothing of sweeps."""
