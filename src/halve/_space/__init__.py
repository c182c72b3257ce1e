"""Spaces: what users write, how it is checked, and the points that stand for configs."""
