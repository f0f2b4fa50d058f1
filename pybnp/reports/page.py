"""Sections as one HTML page."""

from collections.abc import Sequence

import jinja2

from pybnp.reports.blocks import Section
from pybnp.reports.checks import Wording


def templates(package: str) -> jinja2.Environment:
    """Those in a package's folder. Every value is escaped, and a missing one is an error."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(title: str, fitted_to: str, verdict: Wording, sections: Sequence[Section]) -> str:
    """The page's HTML. Empty sections are left out."""
    subject = (
        f"Based on {fitted_to}. The range after an estimate is its 95% interval: given the model, "
        "the true value lies in it with that probability."
    )
    shown = [section for section in sections if section.blocks]
    page = templates(__package__).get_template("page.html")
    return page.render(title=title, subject=subject, verdict=verdict, sections=shown)
