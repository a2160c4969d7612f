"""What the reports share: one self-contained HTML page, in which users' text stays text."""

import base64
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from stvs_sim.common.files import replacing


def write_page(
    path: Path,
    template: Path,
    figures: Mapping[str, Figure],
    filters: Mapping[str, Callable],
    /,
    **values: Any,
) -> Path:
    """Fill in `template`, which extends page.html.jinja, and write it to `path`."""
    environment = Environment(
        loader=FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, **filters}
    images = {name: _data_uri(figure) for name, figure in figures.items()}
    page = environment.get_template(template.name).render(figures=images, **values)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return path


def records(rows: pd.DataFrame) -> list[dict]:
    """The rows for a template, with None for what is missing."""
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def _data_uri(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
