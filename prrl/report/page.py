"""Renders a template as one self-contained HTML file. Its policy allows only the template's own script."""

import base64
import hashlib
import re
from collections.abc import Iterable
from typing import Any

import jinja2
from markupsafe import Markup, escape

from prrl.utils.formatting import format_path

_TABLE = """<div class="tex2jax_ignore mathjax_ignore"><table>
<thead><tr>{% for name in header %}<th>{{ name }}</th>{% endfor %}</tr></thead>
{% for row in rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>{% endfor %}
</table>{% for note in notes %}<p>{{ note | code }}</p>{% endfor %}</div>"""


def _format_code(text: str) -> Markup:
    """Escape text, and turn backticks into code elements.

    >>> _format_code("<i> or `prrl review`")
    Markup('&lt;i&gt; or <code>prrl review</code>')
    """
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _hash_script(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("prrl.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["code"] = _format_code
_templates.filters["hash_script"] = _hash_script
_templates.filters["format_path"] = format_path
_templates.filters["percent"] = "{:.0%}".format
_templates.filters["thousands"] = "{:,}".format
_templates.filters["decimal"] = lambda number, decimals=2: f"{number:.{decimals}f}"


def render_table(header: Iterable[str], rows: Iterable[Iterable[str]], notes: Iterable[str]) -> str:
    """Return an HTML fragment for a notebook. Its classes stop MathJax from typesetting users' text."""
    return _templates.from_string(_TABLE).render(header=header, rows=rows, notes=notes)


def render_page(template: str, **context: Any) -> str:
    return _templates.get_template(template).render(**context)
