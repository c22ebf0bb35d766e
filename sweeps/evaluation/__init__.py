"""Running a study: its tasks, their scores, and the campaign that hands them out."""
