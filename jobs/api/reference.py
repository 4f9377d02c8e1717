"""The reference of the Python interface. `python -m fadecast.jobs.api.reference` prints docs/python-reference.md."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import fadecast

INTRODUCTION = """# Python reference

`make docs` generates this page from the docstrings, so `help(fadecast.forecast)` shows the same text.
[python.md](python.md) is the overview, and the [data dictionary](tables.md) explains every column.
"""
# The heading of a section in a Google-style docstring.
SECTION_HEADING = re.compile(r"^(Args|Attributes|Returns|Raises|Example):\n", re.MULTILINE)
# The first line of an item in such a section, once the section's indentation is removed.
ITEM_START = re.compile(r"^([*\w]+): ", re.MULTILINE)


def python_reference() -> str:
    """Return the Markdown of docs/python-reference.md: the public functions, then the classes with their members."""
    public = [getattr(fadecast, name) for name in fadecast.__all__]
    blocks = []
    for function in filter(inspect.isfunction, public):
        blocks += [f"## {function.__name__}", *_function_blocks(f"fadecast.{function.__name__}", function)]
    for public_class in filter(inspect.isclass, public):
        blocks += [f"## {public_class.__name__}", *_class_blocks(public_class)]
    return INTRODUCTION + "\n" + "\n\n".join(blocks) + "\n"


def parse_docstring(documented: object) -> tuple[str, dict[str, str]]:
    """Return the opening text of an object's Google-style docstring, and the text of each section by its heading."""
    description, *rest = SECTION_HEADING.split(inspect.getdoc(documented) or "")
    headings, bodies = rest[::2], rest[1::2]
    sections = {heading: textwrap.dedent(body).strip() for heading, body in zip(headings, bodies, strict=True)}
    return description.strip(), sections


def _class_blocks(public_class: type) -> Iterator[str]:
    """Yield the Markdown blocks for a class: its docstring, a table of its properties, and its public methods."""
    yield from _docstring_blocks(public_class)
    members = {name: member for name, member in vars(public_class).items() if not name.startswith("_")}
    properties = {
        name: parse_docstring(member)[0] for name, member in members.items() if isinstance(member, cached_property)
    }
    if properties:
        yield _markdown_table("attribute", properties)
    for name, member in members.items():
        if inspect.isfunction(member):
            yield f"### {public_class.__name__}.{name}"
            yield from _function_blocks(f"{public_class.__name__.lower()}.{name}", member)


def _function_blocks(call_name: str, function: Callable[..., Any]) -> Iterator[str]:
    """Yield the Markdown blocks for a function or method: its signature without types, and its docstring."""
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    yield f"`{call_name}{inspect.Signature(parameters)}`"
    yield from _docstring_blocks(function)


def _docstring_blocks(documented: object) -> Iterator[str]:
    """Yield an object's docstring as Markdown blocks, with a table of its arguments and a code block of its example."""
    description, sections = parse_docstring(documented)
    yield description
    for heading, text in sections.items():
        if heading == "Args":
            yield _markdown_table("argument", _parse_items(text))
        elif heading == "Attributes":
            yield _markdown_table("attribute", _parse_items(text))
        elif heading == "Raises":
            yield from (f"**Raises** `{error}`: {cause}" for error, cause in _parse_items(text).items())
        elif heading == "Example":
            yield f"```python-console\n{text}\n```"
        else:
            yield f"**{heading}:** {text}"


def _parse_items(section: str) -> dict[str, str]:
    """Return the `name: text` items of a docstring section, with each text on one line."""
    _, *rest = ITEM_START.split(section)
    names, texts = rest[::2], rest[1::2]
    return {name: " ".join(text.split()) for name, text in zip(names, texts, strict=True)}


def _markdown_table(name_heading: str, meanings: dict[str, str]) -> str:
    """Return a table with a row for each name and its meaning."""
    rows = [f"| `{name}` | {meaning} |" for name, meaning in meanings.items()]
    return "\n".join([f"| {name_heading} | meaning |", "|---|---|", *rows])


if __name__ == "__main__":
    print(python_reference(), end="")
