"""What a scenario changes about a site: its machine, its rules and its demand."""
