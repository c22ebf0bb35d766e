"""Which files are the user's own, which belong to the system or a library, and which are too secret to copy."""

import functools
import glob
import os
import re
import site
import sys
import sysconfig
from importlib import metadata

from sim_engine.base.folders import cache_folder

PACKAGES = ("schedlab", "sim_engine", "policies", "sweeps", "orchestrator")

_SYSTEM = re.compile(r"/(proc|sys|dev(?!/shm/)|etc/(ssl|localtime)|usr/share/zoneinfo)(/|$)")
_CREDENTIALS = re.compile(
    r"/\.(ssh|gnupg|aws|azure|kube|docker|ray|config/(gcloud|gh))/|^/etc/(g?shadow|munge)"
    r"|/(\.(netrc|pgpass|my\.cnf|pypirc|git-credentials|env(\.\w+)?)|id_(rsa|dsa|ecdsa|ed25519)|\.?token|krb5cc_\w+)$"
    r"|/\.?(credentials|secrets?)(\.\w+)?$|\.(pem|key|p12|pfx|keytab)$",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY", re.IGNORECASE)


def is_below(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


@functools.cache
def installed_folders() -> tuple[str, ...]:
    ours = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), *(os.path.join(ours, name) for name in PACKAGES)]
    folders += [path for path in sys.path if os.path.basename(path) in ("site-packages", "dist-packages")]
    folders.append(str(cache_folder()))
    for folder in {os.path.abspath(path) for path in sys.path} - {*folders}:  # as `pip install --target` fills them
        for found in glob.glob("*.dist-info", root_dir=folder):
            tops = {file.parts[0] for file in metadata.Distribution.at(os.path.join(folder, found)).files or ()}
            folders += [os.path.join(folder, top) for top in tops - {os.pardir}]
    return tuple({form(folder) + os.sep for folder in folders for form in (os.path.abspath, os.path.realpath)})


def is_installed(path: str) -> bool:
    """Whether an absolute path belongs to Python, a library or schedlab."""
    return (path + os.sep).startswith(installed_folders())


def is_users(path: str) -> bool:
    return not (is_installed(path) or _SYSTEM.match(path))


def holds_credentials(path: str) -> bool:
    return any(_CREDENTIALS.search(form) for form in (path, os.path.realpath(path)))


def is_secret(variable: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(variable) or re.search(r"://[^/]*@", value))


def is_built_in(module: str) -> bool:
    """Whether a top-level module comes with Python or schedlab."""
    return module in sys.stdlib_module_names or module in PACKAGES or module == "__main__"
