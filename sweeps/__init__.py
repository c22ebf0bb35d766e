"""What to run and what it means: study files, searches, scores, statistics and reports."""
