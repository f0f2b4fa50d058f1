"""Plots of fits and priors. Each returns a matplotlib figure, and imports matplotlib on use."""
