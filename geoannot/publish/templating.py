"""The Jinja environment for the files in ``templates``."""

from functools import cache
from typing import Any

import jinja2

from geoannot.publish import palette


def render_template(template_name: str, **context: Any) -> str:
    """Render the template `template_name` with `context` and the `palette` module, escaping all values."""
    return _get_environment().get_template(template_name).render(palette=palette, **context)


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("geoannot.publish"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        optimized=False,  # each template is rendered once, so compilation dominates its cost
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
