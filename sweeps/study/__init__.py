"""Study files: their keys, how they are read, and the checks that come before anything runs."""
