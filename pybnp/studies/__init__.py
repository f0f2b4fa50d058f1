"""The fit functions: each joins one kind of table to one likelihood."""
