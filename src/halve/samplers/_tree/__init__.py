"""The tree sampler: each parameter learns on its own, from the ranks of the trials that used it."""
