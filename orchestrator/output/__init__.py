"""What commands print and write: tables, files, and the summary and report of a finished study."""
