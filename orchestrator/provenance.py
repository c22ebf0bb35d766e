"""The versions of the code and libraries that produced a result."""

import hashlib
import platform
import sys

import policies
import sim_engine
import sweeps
from sim_engine.base.errors import without_secrets
from sim_engine.native.kernel import source_digest
from sweeps.study.code import library_version

_LIBRARIES = (
    *("schedlab", "numba", "numpy", "pyarrow", "scipy", "scikit-learn", "moocore"),
    *("optuna", "cmaes", "jax", "optax", "ray", "mlflow"),
)


def code_digest() -> str:
    """A hash of the code that decides results."""
    digests = "".join(source_digest(package.__name__) for package in (sim_engine, policies, sweeps))
    return hashlib.sha256(digests.encode()).hexdigest()[:16]


def versions() -> dict[str, str]:
    installed = {name: library_version(name) for name in _LIBRARIES}
    return {"code": code_digest(), "python": platform.python_version(), **installed}


def recorded_command() -> list[str]:
    """The command's arguments, without the passwords and tokens of addresses."""
    return [without_secrets(argument) for argument in sys.argv[1:]]
