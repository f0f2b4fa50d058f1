"""Which model predicts best, and whether a model reproduces its data."""
