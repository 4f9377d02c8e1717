"""The `fadecast` command: one module per subcommand."""
