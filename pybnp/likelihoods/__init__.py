"""How a unit's coefficients explain its rows: one module for each Stan program."""
