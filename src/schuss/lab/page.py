"""HTML from templates, which escape all text."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jinja2

from schuss import __version__
from schuss.lab.results import TEXT_COLUMNS, Comparison


@dataclass(frozen=True)
class Picture:
    """An image that the page holds itself, and words for those who cannot see it."""

    address: str
    description: str


@dataclass(frozen=True)
class Section:
    """One experiment in a report."""

    title: str
    introduction: str
    finding: str
    pictures: list[Picture] = field(default_factory=list)
    result: Comparison | None = None
    code: str = ""


def _by_message(diagnoses: list[tuple[str, str]]) -> dict[str, list[str]]:
    labels: dict[str, list[str]] = {}
    for label, message in diagnoses:
        labels.setdefault(message, []).append(label)
    return labels


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("schuss.lab"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals.update(version=__version__, text_columns=TEXT_COLUMNS, zip=zip, by_message=_by_message)
    return templates


def table_html(result: Comparison) -> str:
    """The table of a comparison, with its best row in bold."""
    return _render("table.html", result=result)


def page_html(title: str, sections: list[Section]) -> str:
    """A whole report."""
    return _render("report.html", title=title, sections=sections)


def _render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)
