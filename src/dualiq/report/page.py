"""One HTML page, with its figures inside and no scripts."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dualiq.files import write_atomically


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    image: bytes = b""  # a PNG


def write_page(
    path: Path, subtitle: str, warnings: Sequence[str], sections: Sequence[Section]
) -> None:
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["base64"] = lambda content: b64encode(content).decode()
    page = templates.get_template("page.html").render(
        name=path.resolve().parent.name, subtitle=subtitle, warnings=warnings, sections=sections
    )
    write_atomically(path, page.encode(errors="replace"))
