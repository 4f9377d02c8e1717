"""The commented `fadecast.toml`. `python -m fadecast.schemas.settings.template` prints docs/fadecast.toml."""

import json
import textwrap

from pydantic_core import to_jsonable_python

from fadecast.schemas.settings.root import Settings
from fadecast.schemas.settings.section import Section


def settings_template() -> str:
    """Every setting with its meaning, commented out at its default."""
    return "\n".join(_lines(Settings, "")).rstrip() + "\n"


def _lines(section: type[Section], title: str) -> list[str]:
    lines = [*([f"[{title}]"] if title else []), *_comment(section.__doc__), ""]
    nested = []
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            nested += _lines(field.annotation, f"{title}.{name}".lstrip("."))
        elif field.repr and not field.is_required():
            default = to_jsonable_python(field.get_default(call_default_factory=True))
            lines += [*_comment(field.description), f"# {name} = {_toml(default)}".rstrip(), ""]
    return lines + nested


def _comment(text: str | None) -> list[str]:
    return textwrap.wrap(" ".join((text or "").split()), 110, initial_indent="## ", subsequent_indent="## ")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return "" if value is None else json.dumps(value, ensure_ascii=False)


if __name__ == "__main__":
    print(settings_template(), end="")
