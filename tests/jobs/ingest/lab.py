"""A lab with an inbox and a real lake. Tasks run in this process, and validation passes everything."""

from collections import Counter
from datetime import date
from unittest import mock

from fadecast.infra.storage import Location
from fadecast.jobs.ingest.reading import chunk, read_file
from fadecast.jobs.ingest.store.forget import forget
from fadecast.jobs.lake import Lake
from fadecast.jobs.runner.night import run_steps
from fadecast.jobs.runner.run import Run, manual_run
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables import ingest, sources
from fadecast.schemas.tables.ingest import FILES, MEASUREMENTS, QUARANTINE
from tests.cycler import write


class IngestHome:
    def __init__(self, folder):
        self.inbox, self.home, self.messages = folder / "inbox", folder / "home", []

    def night(self, files, day=15, **environment):
        """Returns the paths of the files that were parsed."""
        write(self.inbox, files)
        night = Run(
            "night", date(2026, 1, day), Location(str(self.inbox)), self.settings(environment), self.messages.append
        )
        reader = read_file.FileReader
        with (
            mock.patch("fadecast.jobs.validate.step.judge_new_data", return_value=[]),
            mock.patch.object(chunk, "parse", side_effect=chunk.parse) as parse,
            mock.patch.object(reader, "_read_content", autospec=True, side_effect=reader._read_content) as read,
        ):
            run_steps(night, ["ingest"])
        self.bytes_parsed = sum(len(call.args[0]) for call in parse.call_args_list)
        return [call.args[1].file.path for call in read.call_args_list]

    def forget(self, paths=(), cells=()):
        with manual_run(self.settings({}), "forget") as transaction:
            return forget(transaction, self.settings({}), paths, cells)

    def settings(self, environment):
        return load_settings(self.home, {f"FADECAST_{name}": value for name, value in environment.items()})

    @property
    def lake(self):
        return Lake.of(self.settings({})).snapshot()

    def column(self, table, name):
        rows = self.lake.read(table)
        return (rows.sort_by([(key, "ascending") for key in table.key]) if table.key else rows)[name].to_pylist()

    def contents(self):
        lake, incidental = self.lake, ("run_id", "modified_unix_s")
        return {
            table.name: Counter(repr([v for k, v in row.items() if k not in incidental]) for row in lake.rows(table))
            for table in (*ingest.TABLES, *sources.TABLES)
            if table is not sources.PAST_DECLARATIONS  # It tells in which order things came.
        }

    def assert_rows_reconcile(self):
        lake = self.lake
        stored, rejected = (Counter(self.column(*c)) for c in ((MEASUREMENTS, "source_file"), (QUARANTINE, "path")))
        for row in (row for row in lake.rows(FILES) if row["status"] != "refused" and row["path"].count("/")):
            lines = len((self.inbox / row["path"]).read_text().splitlines()) - 1
            assert (row["rows_loaded"], row["rows_quarantined"]) == (stored[row["path"]], rejected[row["path"]])
            assert lines == row["rows_read"] == row["rows_loaded"] + row["rows_quarantined"] + row["rows_duplicate"]
