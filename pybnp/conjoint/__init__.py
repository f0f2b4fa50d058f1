"""What an analyst does with a choice fit: part-worths, holdout scores and market simulation."""
