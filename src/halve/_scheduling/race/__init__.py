"""A race over examples: who leads, how sure that is, and who should see more examples."""
