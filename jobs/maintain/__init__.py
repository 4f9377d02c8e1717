"""The maintain step: retention, compaction and vacuum."""
