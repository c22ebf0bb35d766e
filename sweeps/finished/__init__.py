"""What can be done with finished studies: write the report, compare them, and rerun a trial."""
