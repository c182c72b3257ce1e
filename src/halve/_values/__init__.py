"""The bottom layer: immutable values, with no I/O."""
