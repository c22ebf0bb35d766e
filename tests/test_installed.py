"""The wheel in an environment of its own, and the examples and two tutorials that begin with it."""

import json
import re
import shutil
import sys
import sysconfig
import tomllib
import venv
from functools import partial
from pathlib import Path

import pytest

from tests.support.slurm_jobs import Job, assert_nothing_is_left, submit
from tests.support.studies import WatchedStudy, run_here, tables
from tests.support.system import STARTUP, run, two_nodes
from tests.support.tutorials import QUIET, Tutorial

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PACKAGES = ("schedlab", "sim_engine", "policies", "sweeps", "orchestrator")
SMALLER = "--set=workloads.0.generate.jobs=1000"


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in found}


class Installed:
    """An environment that holds the wheel alone, and borrows this one's libraries but not its way to the checkout."""

    def __init__(self, folder):
        source = folder / "source"  # a copy, since building leaves files
        for name in (*PACKAGES, "conf", "tests/support", "benchmarks"):
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "setup.py", "README.md"):
            shutil.copy(ROOT / name, source)
        pip, alone = [sys.executable, "-m", "pip", "--isolated"], ["--no-index", "--no-deps"]
        run(*pip, "wheel", *alone, "--no-build-isolation", "--wheel-dir", folder, source)
        shutil.rmtree(source)
        venv.create(folder / "env", symlinks=True)
        self.python, self.library = folder / "env/bin/python", next(folder.glob("env/lib/*/site-packages"))
        self.outside = ["env", f"PYTHONPATH={STARTUP}"]
        run(*self.outside, *pip, "--python", self.python, "install", *alone, *folder.glob("*.whl"))
        (self.library / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        for path in self.library.rglob("*"):
            path.chmod(0o555 if path.is_dir() else 0o444)

    def schedlab(self, *arguments, cwd, prefix=()):
        return run(*prefix, *self.outside, self.python.with_name("schedlab"), *arguments, cwd=cwd)

    def stamps(self):
        return {path: path.stat().st_mtime_ns for path in self.library.rglob("*")}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    installed = Installed(tmp_path_factory.mktemp("installed"))
    before = installed.stamps()
    yield installed
    assert installed.stamps() == before  # root may write in spite of the modes


def test_the_wheel_holds_the_packages_and_the_studies_and_is_what_runs(installed, tmp_path):
    wanted = {Path(name, path): content for name in PACKAGES for path, content in files_in(ROOT / name).items()}
    wanted |= {Path("orchestrator/conf", path): content for path, content in files_in(ROOT / "conf").items()}
    held = {path: content for path, content in files_in(installed.library).items() if "." not in path.parts[0]}
    assert held.keys() == wanted.keys()
    assert held == wanted
    program = f"from importlib.util import find_spec\nfor name in {PACKAGES}: print(find_spec(name).origin)"
    origins = run(*installed.outside, installed.python, "-c", program, cwd=tmp_path).stdout.splitlines()
    assert origins == [str(installed.library / name / "__init__.py") for name in PACKAGES]
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert installed.schedlab("--version", cwd=tmp_path).stdout == f"schedlab {version}\n"


def test_writing_a_policy(installed, tmp_path):
    tutorial = Tutorial("write-a-policy", tmp_path)
    alone, swept = tutorial.follow(installed.schedlab, sweep=[*QUIET, SMALLER, "--trials=8"])
    assert "mean_bounded_slowdown" in alone.stdout
    assert re.search(r"order.half_life\n.*trial \d.*^easy .*^sjf .*^wfp .*^f1 ", swept.stdout, re.S | re.M)
    assert tutorial.missing_results() == []


EXAMPLES = """
import json, pathlib, schedlab

def sweep(path):
    study = schedlab.sweep(path, workers=2, changes={"tracking.enabled": False, "ensemble.verdict": 2}, quiet=True)
    errors = [error for error in study.simulations["error"].to_pylist() if error]
    print(json.dumps([path.stem, len(study.simulations) > 1, errors, study.report.exists()]))

first, *others = sorted(pathlib.Path("conf/examples").glob("*.yaml"))
sweep(first)  # this starts a Ray of its own, and the others share one

from orchestrator.execution.on_ray import local_ray

with local_ray(2):
    for path in others:
        sweep(path)
"""


def test_every_example_is_short_and_runs_in_a_study_with_two_workers(installed, tmp_path):
    installed.schedlab("init", cwd=tmp_path)
    examples = tmp_path / "conf/examples"
    assert [path.name for path in examples.rglob("*.py") if len(path.read_text().splitlines()) >= 40] == []
    names = sorted(path.stem for path in examples.glob("*.yaml"))
    assert {path.stem for path in examples.glob("*.py")} <= set(names)
    printed = run(*installed.outside, installed.python, "-c", EXAMPLES, cwd=tmp_path, timeout=900).stdout
    assert [json.loads(line) for line in printed.splitlines()] == [[name, True, [], True] for name in names]


@pytest.fixture(scope="module")
def trained(installed, tmp_path_factory):
    tutorial = Tutorial("train-an-agent", tmp_path_factory.mktemp("agent"))
    brief = [*QUIET, SMALLER, "--set=training.every_agent={updates: 2, episodes: 2, episode_jobs: 100}"]
    brief.append("--set=ensemble.verdict=2")
    return tutorial, tutorial.follow(installed.schedlab, "Train", "Describe the evaluation", train=brief)[-1].stdout


def test_init_copies_the_studies_and_one_of_them_trains(trained):
    tutorial, printed = trained
    assert files_in(tutorial.folder / "conf") == files_in(ROOT / "conf")
    assert all(path.stat().st_mode & 0o200 for path in (tutorial.folder / "conf").rglob("*"))
    assert "Weights of es, for --policy: runs/agent/weights/es-0.safetensors" in printed


def test_the_agents_evaluation_shares_two_nodes_with_a_study_and_both_match_one_local_worker(
    installed, trained, tmp_path
):
    (tutorial, _), study = trained, WatchedStudy(tmp_path)
    witness = {"plugins": str(study.inputs / "witness.py"), "policy.estimate": "witness"}
    changes = witness | {"workloads.0.generate.jobs": 400, "ensemble.verdict": 2}
    study.release()
    expected = tables(run_here(tutorial.folder / "evaluate.yaml", tmp_path / "here", changes).path)
    (tmp_path / "slow").touch()
    with two_nodes(slurm=True) as slurm:
        options = ["--cpus=1", "--set=tracking.enabled=false", *(f"--set={key}={to}" for key, to in changes.items())]
        on_n1 = partial(installed.schedlab, prefix=slurm.on("n1", tutorial.folder))
        (submission,) = tutorial.follow(on_n1, "Submit", submit=options)
        evaluation = Job(slurm, tutorial.folder / "runs/evaluation", submission)
        other = submit(slurm, study, tmp_path / "it's $(odd); `a` name", "--cpus=1")
        for file in (
            *study.inputs.iterdir(),
            tutorial.folder / "evaluate.yaml",
            *tutorial.folder.glob("runs/*/weights/*"),
        ):
            file.unlink()  # what was submitted is kept in the study's folder
        other.wait_for(lambda: sorted(host for host, _ in set(study.seen())) == ["n1", "n1", "n2", "n2"])
        assert not re.search(r"Dashboard|dashboard\.py|monitor\.py", str(slurm.processes()))
        assert any(
            f"{installed.python} -P -m orchestrator.batch.job" in line for line in slurm.processes("n2").values()
        )
        study.release()
        for job, local in ((evaluation, expected), (other, study.expected)):
            job.finish()
            assert tables(job.out) == local
            assert "n2 has joined with 1 CPUs" in job.log()
            assert (job.out / "report.html").exists()
        assert_nothing_is_left(slurm)
    assert tutorial.missing_results() == []
