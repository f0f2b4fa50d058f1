"""From users' tables to checked arrays in a canonical order."""
