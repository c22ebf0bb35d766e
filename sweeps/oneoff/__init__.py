"""Single runs and descriptions of logs, outside any study, with their tables and figures."""
