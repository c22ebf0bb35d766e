import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # read when Numba is first imported
os.environ["SCHEDLAB_ARCHIVE"] = "file:///no-downloads-in-tests"

from pathlib import Path

import pytest
from hypothesis import settings

from orchestrator.offline import go_offline

go_offline()
os.environ.pop("RAY_ADDRESS", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real logs."""
    folder = os.environ.get("SCHEDLAB_DATA")
    if not folder or not Path(folder, "swf").is_dir():
        pytest.skip("needs real logs: set SCHEDLAB_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def reference(data):
    """The folder of other simulators' results, beside the real logs."""
    if not (data.parent / "reference").is_dir():
        pytest.skip("needs the folder 'reference' beside SCHEDLAB_DATA")
    return data.parent / "reference"


@pytest.fixture(autouse=True)
def _forget_policy_files():
    from policies import plugins

    before = set(plugins._installed)
    yield
    for path in plugins._installed.keys() - before:
        plugins.Plugin(path, "").uninstall()


@pytest.fixture
def plugin(tmp_path):
    """Write a policy file and load it for one test."""
    import policies

    path = tmp_path / "mine.py"

    def load(text):
        path.write_text("import math\nfrom policies import *\n" + text)
        policies.load(path)
        return path

    return load
