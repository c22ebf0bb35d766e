"""Cells that run in this process as a notebook's do: each is a file of its own, and all share one `__main__`."""

import hashlib
import linecache
import textwrap
import types

from policies.registry import forget


class Notebook:
    def __init__(self):
        self.main, self.files = types.ModuleType("__main__"), []

    def run(self, text, has_source=True):
        text = textwrap.dedent(text)
        self.files.append(file := f"<cell-{hashlib.sha256(text.encode()).hexdigest()[:8]}>")
        linecache.cache.pop(file, None)
        if has_source:
            linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        exec(compile(text, file, "exec", dont_inherit=True), vars(self.main))

    def close(self):
        for file in self.files:
            forget(file)
        vars(self.main).clear()
        self.main.__name__ = "__main__"
