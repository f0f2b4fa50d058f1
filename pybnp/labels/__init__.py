"""From exchangeable mixture components to named segments and market types."""
