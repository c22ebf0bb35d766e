"""Objects for users' compiled code: texts, handles on the engine's things, and the fields of an ordinary Python object.

None of this has a twin in `interpreter`, because users' code runs as plain Python when Numba is turned off.
"""
