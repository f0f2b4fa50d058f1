"""Success rates of many units, shrunk towards each other: the beta-binomial."""
