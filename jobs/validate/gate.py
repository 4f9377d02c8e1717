"""Goes once ingest no longer calls it."""


def gate(*_: object) -> list[str]:
    return []
