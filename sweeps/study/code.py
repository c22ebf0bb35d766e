"""Which of schedlab's code, and which libraries, decide a study's results."""

import functools
import hashlib
import sys
from collections.abc import Mapping
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_PACKAGES = ("sim_engine", "policies", "sweeps")
# This code only shows, stores or judges results, or makes a study whose keys and workload are hashed themselves.
_NOT_DECIDING = (
    *("sweeps/report/*", "sweeps/kinds/*/report*", "sweeps/finished/*"),
    *(
        "sweeps/reproduction/*",
        "sweeps/checking/*",
        "sweeps/tuning/*",
        "sweeps/oneoff/*",
        "sweeps/why/*",
        "sweeps/when/*",
    ),
    *("sweeps/study/logins.py", "sim_engine/base/atomic.py"),
)
_LIBRARIES = ("numba", "llvmlite", "numpy", "pyarrow", "scipy", "scikit-learn", "moocore", "optuna", "cmaes")
_FOR_TRAINING = ("jax", "jaxlib", "optax")


@functools.cache
def library_version(name: str) -> str:
    """It is read once, since that parses all of the library's description, and an upgrade needs a new process."""
    return metadata.version(name)


@functools.cache
def _source_digest(also: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(_ROOT).as_posix() for top in _PACKAGES for path in (_ROOT / top).rglob("*.py")):
        if name in also or not any(fnmatchcase(name, pattern) for pattern in _NOT_DECIDING):
            digest.update(hashlib.sha256((_ROOT / name).read_bytes()).digest())
    return digest.hexdigest()[:16]


def deciding_code(trains: bool, also: tuple[str, ...] = ()) -> dict[str, str]:
    """A hash of schedlab's sources, and the versions of Python and the libraries. `also` names further sources."""
    libraries = {name: library_version(name) for name in (*_LIBRARIES, *(_FOR_TRAINING if trains else ()))}
    return {"code": _source_digest(also), "python": "{}.{}".format(*sys.version_info), **libraries}


def code_changes(then: Mapping[str, str | None], now: Mapping[str, str | None]) -> list[str]:
    return [
        "schedlab's code has changed"
        if name == "code"
        else f"{name} was {then.get(name) or 'not installed'} and is now {now.get(name) or 'not installed'}"
        for name in {**then, **now}
        if then.get(name) != now.get(name)
    ]
