"""The table of jobs that a replay runs, and facts about its jobs."""
