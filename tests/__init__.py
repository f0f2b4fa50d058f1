"""Makes this folder win over any installed package that is also called `tests`."""
