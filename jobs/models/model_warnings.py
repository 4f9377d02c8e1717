"""Warnings about models and forecasts. They describe the present, so each run replaces those with the same code."""

import pyarrow.compute as pc

from fadecast.jobs.lake import Transaction


def replace_warnings(transaction: Transaction, details: dict[str, str | None], actions: dict[str, str]) -> None:
    """Replace the rows of `quality_findings` that have these codes with at most one warning each.

    `details` gives the text for each code, or None to clear it. `actions` gives the advice for each code.
    """
    rows = [
        {"code": code, "severity": "warning", "detail": detail, "action": actions[code]}
        for code, detail in details.items()
        if detail
    ]
    transaction.replace_findings(pc.field("code").isin(list(details)), rows)
