"""`python -m pybnp.cli`, for when the `pybnp` script is not on the path."""

from pybnp.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
