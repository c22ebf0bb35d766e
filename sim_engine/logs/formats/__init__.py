"""One file per format of log: how to know it, read it and, for some, write it."""
