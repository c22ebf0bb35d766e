import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # read when Numba is first imported
os.environ["SCHEDLAB_ARCHIVE"] = "file:///no-downloads-in-tests"

import runpy
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from orchestrator.offline import go_offline
from tests.support.system import LONG, STARTUP

go_offline()
os.environ.pop("RAY_ADDRESS", None)

os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(STARTUP)]))
sys.path.append(str(STARTUP))
runpy.run_path(str(STARTUP / "sitecustomize.py"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Files are handed to the workers in this order and then in that of their names, so that short ones come last.
# Each line begins with a file that mostly waits for Slurm or Ray. If two such ran together, a core would stand idle.
LONGEST = """
    test_on_slurm test_installed test_on_ray test_tuning
    test_against_real_slurm test_docs test_ui test_conformance
    test_on_a_cluster test_fallbacks test_learners test_combinations test_training test_report test_tracking
    test_site_dump test_whatif_command test_purchase_tutorial test_tuning_safety
    test_submit test_against_slow_model test_machines_against_slow_model test_identity
    test_slurm_limits test_tuning_limits test_training_with_own_parts test_check
    test_real_sacct test_api test_cli test_stored_formats test_diagnosis test_native
"""


def pytest_configure(config):
    if not LONG and "SCHEDLAB_TEST_DRAWINGS" not in os.environ:  # xdist's workers inherit it; see drawing_once.py
        drawings = tempfile.TemporaryDirectory(prefix="drawings-")
        config.add_cleanup(drawings.cleanup)
        os.environ["SCHEDLAB_TEST_DRAWINGS"] = drawings.name


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST.split())}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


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
    from policies import plugins, registry
    from sim_engine.effects.registry import EFFECTS
    from sim_engine.metrics.custom import CUSTOM_METRICS

    tables = [(table, set(table)) for table in (CUSTOM_METRICS, EFFECTS)]
    before = set(plugins._installed)
    yield
    for path in plugins._installed.keys() - before:
        plugins._installed[path].uninstall()
    for source in {table[name].source for table, names in tables for name in table.keys() - names}:  # as of a doctest
        registry.forget(source)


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


@pytest.fixture
def schedlab(tmp_path, monkeypatch, capsys):
    """Run the command line in this process and in `tmp_path`, check its exit status, and return what it printed."""
    from orchestrator.cli.main import main

    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        monkeypatch.setattr("sys.argv", ["schedlab", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        return output

    return call


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Run cells in this process and in `tmp_path`, as a notebook that has imported schedlab would."""
    from tests.support.notebooks import Notebook

    book = Notebook()
    monkeypatch.setitem(sys.modules, "__main__", book.main)
    monkeypatch.chdir(tmp_path)
    book.run("import schedlab")
    yield book
    book.close()
