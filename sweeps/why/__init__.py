"""The answer to "why do jobs wait?", for a whole site or for one job. `asking.py` is the way in."""
