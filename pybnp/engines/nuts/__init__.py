"""Stan's sampler, started and preconditioned by Gibbs pilots."""
