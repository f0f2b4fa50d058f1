"""Bringing the contents of older files up to the current format.

A field that is added with a default needs nothing here, so long as the default is what older fits
did. For any other change to what is stored, append a function that rewrites the previous format's
contents, and add a fixture in the new format beside the old ones. Contents are the plain JSON that
`values` describes, so a migration needs none of the old classes.
"""

from collections.abc import Callable
from typing import Any

Migration = Callable[[Any, list[Any]], Any]
"""Takes the contents and the arrays that they number, to which it may append. Returns contents."""

MIGRATIONS: list[Migration] = []
"""The first takes format 1 to 2, and so on."""

FORMAT = len(MIGRATIONS) + 1


def upgraded(contents: Any, arrays: list[Any], version: int) -> Any:
    """Contents of format `version`, in the current format."""
    for migrate in MIGRATIONS[version - 1 :]:
        contents = migrate(contents, arrays)
    return contents
