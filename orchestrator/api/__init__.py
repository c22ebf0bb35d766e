"""Studies from Python. Importing `schedlab` imports `front`, which leaves everything heavy to the first call."""
