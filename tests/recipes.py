"""The code blocks of docs/recipes.md, and how a reader would apply them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
BLOCKS = re.findall(r"```(\w+) (\S+)\n(.*?)```", (ROOT / "docs" / "recipes.md").read_text(), re.DOTALL)


def patched(text, diff):
    for hunk in diff.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        before = "".join(line[1:] for line in lines if line.startswith(" "))
        assert text.count(before) == 1, f"The recipe looks for: {before}"
        text = text.replace(before, "".join(line[1:] for line in lines))
    return text
