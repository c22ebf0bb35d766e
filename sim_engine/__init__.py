"""The world of a replay: workloads, the event loop and metrics. It knows no particular policy.

`__init__.pyi` lists the public names. Each is imported on first use, so that a command starts without Numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
