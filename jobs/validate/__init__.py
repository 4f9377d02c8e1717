"""The audits of a night: `validate` judges what was ingested, and `check` what was forecast."""
