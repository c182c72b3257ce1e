"""The only owner of tasks and clocks: limits, retries, trial state and the workers."""
