"""Parts of the simulated world that slow jobs, interrupt them or limit what may start.

Each folder declares its effects as `EffectKind`s in its `__init__.py`, and `registry.py` lists them.
"""
