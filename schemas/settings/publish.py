"""Settings of the [publish] section."""

import re

from pydantic import Field, field_validator

from fadecast.schemas.settings.section import Section

# PostgreSQL silently cuts a name to 63 bytes, and the schema of the tables has `_data` added to this one.
MAX_SCHEMA_BYTES = 63 - len("_data")


class PublishSettings(Section):
    """Where BI tools find the tables."""

    duckdb_file: str = "fadecast.duckdb"
    """The DuckDB file, relative to the home folder."""
    postgres_url: str | None = None
    """Publish here instead, as postgresql://user@host:5432/database. The password comes from PGPASSWORD."""
    postgres_schema: str = Field("fadecast", min_length=1)
    """The schema that holds the views. The tables behind them are in a schema of the same name plus `_data`."""

    @field_validator("postgres_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        """Require a PostgreSQL URL without a password. An empty URL becomes None."""
        if url and not url.startswith(("postgresql://", "postgres://")):
            raise ValueError("must look like postgresql://user@host:5432/database")
        if url and re.search(r"://[^@/]*:.*@|password=", url):
            raise ValueError("must not hold a password; put that in PGPASSWORD or an Airflow connection")
        return url or None

    @field_validator("postgres_schema")
    @classmethod
    def _check_schema_length(cls, schema: str) -> str:
        """Refuse a schema name that PostgreSQL would truncate."""
        if (size := len(schema.encode())) > MAX_SCHEMA_BYTES:
            raise ValueError(f"takes {size} bytes in UTF-8, and PostgreSQL leaves room for {MAX_SCHEMA_BYTES}")
        return schema
