"""The model apart from any sampler: heterogeneity, priors and parameters."""
