"""The blocked Gibbs sampler."""
