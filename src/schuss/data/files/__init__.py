"""Text, Parquet, spreadsheet and LIBSVM files, parsed into typed columns."""
