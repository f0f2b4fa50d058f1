"""Bayesian nonparametric marketing models in Stan."""
