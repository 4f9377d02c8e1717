"""The docstrings of the Python interface, and the page that is made from them."""

import inspect
from pathlib import Path

import pytest

import fadecast
from fadecast.jobs.api.reference import parse_docstring, python_reference

PAGE = Path(__file__).parents[3] / "docs" / "python-reference.md"
FUNCTIONS = [
    *(member for name in fadecast.__all__ if inspect.isfunction(member := getattr(fadecast, name))),
    *(method for name, method in inspect.getmembers(fadecast.Answer, inspect.isfunction) if not name.startswith("_")),
]


def test_the_page_is_current():
    assert PAGE.read_text() == python_reference(), "run `make docs`"


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__qualname__)
def test_help_gives_each_argument_the_result_the_errors_and_an_example(function):
    _, sections = parse_docstring(function)

    assert {"Returns", "Raises", "Example"} <= sections.keys()
    for name in inspect.signature(function).parameters.keys() - {"self"}:
        assert f"{name}: " in sections["Args"]
