"""Reading and writing job logs, with one module for each format."""
