"""One call of the objective. This code runs wherever the objective does: on the loop or in any worker."""
