"""Public data sets that `fadecast fetch` downloads and writes as an inbox."""
