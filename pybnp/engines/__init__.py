"""The samplers, and the loop that runs them until they converge."""
