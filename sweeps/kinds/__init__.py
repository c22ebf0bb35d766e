"""The kinds of study. All share the search, the executor, the store, the tracker and the frame of the report.

A kind is a folder here and an entry in `registry.KINDS`. Its schema.py has a subclass of `Study`, its run.py one of
`Plan`, and its report.py one of `Reporter`.
"""
