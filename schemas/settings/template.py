"""The commented `fadecast.toml`. `python -m fadecast.schemas.settings.template` prints docs/fadecast.toml."""

import json
import textwrap

from pydantic_core import to_jsonable_python

from fadecast.schemas.settings.root import Settings
from fadecast.schemas.settings.section import Section


def settings_template() -> str:
    """Return a `fadecast.toml` that lists every setting with its description, commented out at its default."""
    return "\n".join(_section_lines(Settings, "")).rstrip() + "\n"


def _section_lines(section: type[Section], title: str) -> list[str]:
    """Return the template's lines for one section, followed by those of its nested sections."""
    lines = [f"[{title}]"] if title else []
    lines += [*_comment_lines(section.__doc__), ""]
    nested = []
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            nested += _section_lines(field.annotation, f"{title}.{name}".lstrip("."))
        elif field.repr and not field.is_required():
            default = to_jsonable_python(field.get_default(call_default_factory=True))
            lines += [*_comment_lines(field.description), f"# {name} = {_format_toml(default)}".rstrip(), ""]
    return lines + nested


def _comment_lines(text: str | None) -> list[str]:
    """Wrap a description into TOML comment lines."""
    return textwrap.wrap(" ".join((text or "").split()), 110, initial_indent="## ", subsequent_indent="## ")


def _format_toml(value: object) -> str:
    """Format a default value as TOML. None becomes an empty string."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_format_toml(item)}" for key, item in value.items()) + "}"
    return "" if value is None else json.dumps(value, ensure_ascii=False)


if __name__ == "__main__":
    print(settings_template(), end="")
