"""Findings about models and forecasts. They describe the present, so each run replaces those of its kind."""

import pyarrow.compute as pc

from fadecast.jobs.lake import Transaction


def replace_findings(transaction: Transaction, details: dict[str, str | None], actions: dict[str, str]) -> None:
    """`details` and `actions` are by code. A detail of None clears the code."""
    found = {code: text for code, text in details.items() if text}
    rows = ({"code": code, "severity": "warning", "detail": found[code], "action": actions[code]} for code in found)
    transaction.replace_findings(pc.field("code").isin(list(details)), rows)
