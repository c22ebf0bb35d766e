"""Users' Python files, such as policies and skeletons, with the modules that they import and the files that they read.

A `UserProgram` runs one. While `watching`, all that it asks of the computer is answered from its `Record`, so a program
with a record does the same anywhere, whatever has become of the original files.
"""
