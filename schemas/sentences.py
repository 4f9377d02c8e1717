"""Pieces of the English sentences that users read."""

from collections.abc import Sequence


def join_with_and(words: Sequence[str]) -> str:
    """Join words into a phrase such as "temperature, chemistry and lot". No words give an empty string."""
    all_but_last = ", ".join(words[:-1])
    return " and ".join(filter(None, [all_but_last, *words[-1:]]))
