"""Seeded generators that return simulated data with its truth."""
