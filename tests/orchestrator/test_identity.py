"""What a policy imports or reads is part of its study: a change gives other results, and the folder keeps a copy."""

import bz2
import gzip
import json
import os
import pickle
import shutil
import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import save_file

from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from orchestrator.rehearsal import rehearse
from orchestrator.store.store import default_folder, enrol
from sim_engine import InputError
from sim_engine.programs import record
from sweeps.finished.rerun import repeat
from sweeps.loading import load_plan, open_folder, reload_plan
from tests.support.projects import TINY, behaves_as, contents, run, study_with
from tests.support.studies import run_here, write_study

SAMPLES = Path(__file__).parents[1] / "samples"


def _text(name, template="{}"):
    def write(folder, sign):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(template.format(sign))

    return write


def _package(folder, sign):
    _text("tools/__init__.py", "from .inner.deep import SIGN")(folder, sign)
    _text("tools/inner/deep.py", "import json, other\nSIGN = other.SIGN")(folder, sign)
    _text("other.py", "SIGN = {}")(folder, sign)


def _pickled_class(folder, sign):
    _text("model.py", "class Model:\n    sign = {}")(folder, sign)
    (folder / "m.pkl").write_bytes(b"cmodel\nModel\n(tR.")


def _database(folder, sign):
    with closing(sqlite3.connect(folder / "m.db")) as database:
        database.execute(f"pragma user_version = {sign}")


def _optional(folder, sign, name="flip"):
    if sign < 0:
        (folder / name).touch()


def _listed(folder, sign):
    _text("parts/a.txt", "1")(folder, sign)
    _text("parts/b.txt", "-2")(folder, sign) if sign < 0 else (folder / "parts/b.txt").unlink(missing_ok=True)


def _linked(folder, sign):
    _text(f"v{sign}.txt")(folder, sign)
    (folder / "latest").unlink(missing_ok=True)
    (folder / "latest").symlink_to(f"v{sign}.txt")


def _tensors(folder, sign):
    save_file({"w": np.array([sign])}, folder / "m.safetensors")


def _parquet(name):
    def write(folder, sign):
        (folder / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"w": [sign]}), folder / name)

    return write


MODULE = "SIGN = {}"
WAYS = {
    "module": ("import helper; return helper.SIGN", _text("helper.py", MODULE)),
    "package": ("from tools import SIGN; return SIGN", _package),
    "by name": ("return importlib.import_module('hel' + 'per').SIGN", _text("helper.py", MODULE)),
    "optional module": (
        "return -1 if importlib.util.find_spec('flipper') else 1",
        lambda at, sign: _optional(at, sign, "flipper.py"),
    ),
    "PYTHONPATH": ("import far; return far.SIGN", _text("on-path/far.py", MODULE)),
    "added path": (
        "try: import near\n    except ImportError: sys.path.append(str(HERE / 'lib'))\n    "
        "import near; return near.SIGN",
        _text("lib/near.py", MODULE),
    ),
    "by path": (
        "spec = importlib.util.spec_from_file_location('x', HERE / 'x.py'); x = importlib.util.module_from_spec(spec); "
        "spec.loader.exec_module(x); return x.SIGN",
        _text("x.py", MODULE),
    ),
    "runpy": ("return runpy.run_path(str(HERE / 'x.py'))['SIGN']", _text("x.py", MODULE)),
    "json": ("return json.load(open(os.path.join(os.path.dirname(__file__), 'm.json')))", _text("m.json")),
    "working folder": ("return int(Path('project/m.txt').read_text())", _text("m.txt")),
    "absolute": ("return int(os.read(os.open('{folder}/m.txt', os.O_RDONLY), 9))", _text("m.txt")),
    "npy": ("return int(np.load(HERE / 'm.npy', mmap_mode='r')[0])", lambda at, sign: np.save(at / "m.npy", [sign])),
    "loadtxt": ("return float(np.loadtxt(HERE / 'm.gz'))", lambda at, sign: np.savetxt(at / "m.gz", [sign])),
    "fromfile": ("return int(np.fromfile(str(HERE / 'm'), int)[0])", lambda at, sign: np.array(sign).tofile(at / "m")),
    "gzip": (
        "return pickle.load(gzip.open(HERE / 'm'))",
        lambda at, sign: (at / "m").write_bytes(gzip.compress(pickle.dumps(sign))),
    ),
    "bz2": (
        "return int(bz2.open(HERE / 'm').read())",
        lambda at, sign: (at / "m").write_bytes(bz2.compress(b"%d" % sign)),
    ),
    "pickled class": ("return pickle.loads((HERE / 'm.pkl').read_bytes()).sign", _pickled_class),
    "load_file": ("from safetensors.numpy import load_file as f; return f(HERE / 'm.safetensors')['w'][0]", _tensors),
    "safe_open": (
        "from safetensors import safe_open as f; return f(f'{{HERE}}/m.safetensors', 'np').get_tensor('w')[0]",
        _tensors,
    ),
    "parquet": ("import pyarrow.parquet as q; return q.read_table(HERE / 'm')['w'][0].as_py()", _parquet("m")),
    "data set": ("import pandas; return pandas.read_parquet(HERE / 'set').w[0]", _parquet("set/0.parquet")),
    "csv": ("import pandas; return pandas.read_csv(HERE / 'm.csv').w[0]", _text("m.csv", "w\n{}")),
    "sqlite": ("return sqlite3.connect(HERE / 'm.db').execute('pragma user_version').fetchone()[0]", _database),
    "if it exists": ("return -1 if (HERE / 'flip').exists() else 1", _optional),
    "if it opens": ("try: open(HERE / 'flip'); return -1\n    except OSError: return 1", _optional),
    "glob": ("return sum(int(open(name).read()) for name in glob.glob(f'{{HERE}}/parts/*.txt'))", _listed),
    "rglob": ("return sum(int(path.read_text()) for path in HERE.rglob('*.txt'))", _listed),
    "walk": ("return 3 - 2 * sum(len(names) for _, _, names in os.walk(HERE / 'parts'))", _listed),
    "link": ("return int((HERE / 'latest').resolve().read_text())", _linked),
    "thread": (
        "from concurrent.futures import ThreadPoolExecutor as T; "
        "return int(T().submit(open, HERE / 'm').result().read())",
        _text("m"),
    ),
    "variable": (
        "return int(os.getenv('THE_' + 'sign'.upper()))",
        lambda at, sign: os.environ.update(THE_SIGN=str(sign)),
    ),
}


@pytest.mark.parametrize(
    ("way", "at_import"),
    [*((way, False) for way in WAYS), *((way, True) for way in ("package", "added path", "npy", "if it exists"))],
)
@pytest.mark.slow
def test_what_a_policy_reads_decides_its_folder_and_is_kept_there(project, way, at_import):
    body, write = WAYS[way]
    study = study_with(project, body, at_import)
    write(project, 1)
    first = run(load_plan(study))
    assert behaves_as(first) == {"sjf"}
    assert default_folder(load_plan(study)) == first.path

    write(project, -1)
    second = run(load_plan(study))
    assert (behaves_as(second), second.path != first.path) == ({"ljf"}, True)
    if at_import or way in ("module", "absolute", "variable"):  # the others would show nothing more
        with pytest.raises(InputError, match=r"holds another study: the .*, which mine.py uses, has changed"):
            run_here(study, first.path, {"search.trials": 2})
        assert behaves_as(run(reload_plan(first, 2), first.path)) == {"sjf"}

    shutil.rmtree(project)
    assert behaves_as(run(reload_plan(second, 2), second.path)) == {"ljf"}


@pytest.mark.slow
def test_numbas_own_cache_does_not_keep_an_old_model(project):
    study = study_with(project, "return cached()")
    with (project / "mine.py").open("a") as file:
        file.write("import numba\nSIGN = int(open(HERE / 'm').read())\ncached = numba.njit(lambda: SIGN, cache=True)")
    for sign, like in ((1, "sjf"), (-1, "ljf")):
        (project / "m").write_text(str(sign))
        assert behaves_as(run(load_plan(study))) == {like}


def test_undoing_a_change_finds_the_first_folder_and_other_files_change_nothing(project):
    study, paths = study_with(project, "return sum(int(path.read_text()) for path in Path().rglob('*.txt'))"), []
    for sign in (1, -1, 1, -1):
        (project / "m.txt").write_text(str(sign))
        (project / f"notes-{len(paths)}.md").touch()
        paths.append(run(load_plan(study)).path)
    assert paths[:2] == paths[2:] != paths[1::-1]


def test_an_edit_while_a_study_runs_does_not_reach_it(project):
    study = study_with(project, "return int(open(HERE / 'm').read())", search={"sampler": "grid"})
    (project / "mine.py").write_text((project / "mine.py").read_text().replace("@functools.cache", ""))
    (project / "m").write_text("1")
    plan = load_plan(study)

    class Edited(InProcess):
        def exchange(self, ready, wait):
            outcomes = super().exchange(ready, wait)
            if plan.programs[0].record.contents:
                (project / "m").write_text("-1")
            return outcomes

    assert behaves_as(run_study(plan, project / "out", lambda: nullcontext(Edited(plan)))) == {"sjf"}
    assert (project / "m").read_text() == "-1"


def test_a_policys_own_output_is_no_input(project):
    body = """
    if not os.path.exists(HERE / 'logs'): os.mkdir(HERE / 'logs')
    print('header' if not (HERE / 'logs/log').exists() else 'more', file=open(HERE / 'logs/log', 'a'))
    import tempfile
    with tempfile.TemporaryDirectory() as folder:
        np.save(folder + '/x.npy', 1)
        return int(np.load(folder + '/x.npy'))"""
    study = study_with(project, body, at_import=True)
    folders = [run(load_plan(study, {"search.trials": trials})) for trials in (1, 2)]
    assert (folders[0].path, behaves_as(folders[1])) == (folders[1].path, {"sjf"})
    assert (project / "logs/log").read_text() == "header\nmore\n"
    assert not (folders[0].path / "inputs/read").exists()


@pytest.mark.parametrize("at_import", [True, False])
@pytest.mark.parametrize(
    ("name", "words"), [(".ssh/config", "credentials"), ("pipe", "a pipe"), ("large", "MiB a file")]
)
def test_what_cannot_be_kept_stops_the_study_even_if_the_policy_goes_on(project, monkeypatch, name, words, at_import):
    monkeypatch.setattr(record, "MAX_BYTES", 5)
    _text(".ssh/config", "key")(project, 0)
    _text("large", "123456")(project, 0)
    os.mkfifo(project / "pipe")
    study = study_with(project, f"try: open(HERE / {name!r})\n    except Exception: pass\n    return 1", at_import)
    with pytest.raises(InputError, match=f"mine.py reads .*{name}.*{words}"):
        run_here(study, project / "out")
    assert not list(project.glob("out/inputs/read/*"))


def test_libraries_devices_and_secrets_are_not_copied(project, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "hunter2")
    monkeypatch.setenv("UNNAMED", "hunter3")
    body = "import yaml; open(yaml.__file__); open('/dev/null'); os.environ['MY_API_KEY']; dict(os.environ); return 1"
    folder = run(load_plan(study_with(project, body)))
    assert behaves_as(folder) == {"sjf"}
    assert not (folder.path / "inputs/read").exists()
    assert not any(b"hunter" in content for content in contents(folder.path).values())


@pytest.mark.parametrize("reading", ["io.FileIO(HERE / 'm').read()", "subprocess.check_output(['cat', HERE / 'm'])"])
def test_a_file_that_cannot_be_swapped_for_its_copy_must_stay_as_it_was(project, reading):
    study = study_with(project, f"import io, subprocess; return int({reading})")
    (project / "m").write_text("1")
    folder = run(load_plan(study))
    (project / "m").write_text("-1")
    with pytest.raises(InputError, match="not the file that the study began with"):
        run(reload_plan(folder, 2), folder.path)
    assert behaves_as(run(load_plan(study))) == {"ljf"}


def test_a_file_that_is_named_beside_an_unknown_library_counts_as_read(project):
    study = study_with(
        project, "import six; return sqlite3.Connection('{folder}/m.db').execute('pragma user_version').fetchone()[0]"
    )
    _database(project, 1)
    first = run(load_plan(study))
    _database(project, -1)
    assert [behaves_as(first), behaves_as(run(load_plan(study)))] == [{"sjf"}, {"ljf"}]
    with pytest.raises(InputError, match="not the file that the study began with"):
        repeat(first, "0")


@pytest.mark.parametrize(
    "writing",
    [
        "open(HERE / 'calls.txt', 'a').close()",
        "import logging; logging.FileHandler(HERE / 'mine.log').close()",
        "from logging import handlers; handlers.RotatingFileHandler(HERE / 'mine.log').close()",
        "np.savetxt(HERE / 'scores.txt', [1])",
        "(HERE / 'logs').mkdir(exist_ok=True); (HERE / 'logs' / 'mine.log').write_text('called')",
        "os.makedirs(HERE / 'logs', exist_ok=True); np.save(HERE / 'logs' / 'scores', [1])",
    ],
)
def test_a_policy_that_writes_beside_itself_reruns_without_its_folder(project, writing):
    study = study_with(project, f"{writing}; return 1")
    before = set(project.iterdir())
    folder = run(load_plan(study))
    assert len(set(project.iterdir()) - before) == 1
    shutil.rmtree(project)
    assert repeat(folder, "0").matches


def test_a_file_that_the_folder_lacks_is_not_taken_for_absent(project):
    study = study_with(project, "return 1")
    text = (project / "mine.py").read_text().replace("sign() *", "(-1 if unused and (HERE / 'flip').exists() else 1) *")
    (project / "mine.py").write_text(text)
    (project / "flip").touch()
    folder = run(load_plan(study))
    shutil.rmtree(project)
    with pytest.raises(InputError, match="flip, of which the study has no copy"):
        run(reload_plan(folder, 2), folder.path)


def test_a_submitted_study_has_what_its_policy_reads_when_called(project, tmp_path):
    (project / "m.json").write_text("-1")
    rehearse(plan := load_plan(study_with(project, WAYS["json"][0])))
    enrol(tmp_path / "out", plan)
    shutil.rmtree(project)
    assert behaves_as(run(reload_plan(open_folder(tmp_path / "out"), None), tmp_path / "out")) == {"ljf"}


@pytest.mark.slow
def test_only_rerun_and_sweep_run_a_folders_files(project, schedlab, tmp_path):
    _text("helper.py", f"open({str(tmp_path / 'ran')!r}, 'w')\nSIGN = 1")(project, 1)
    path = run(load_plan(study_with(project, WAYS["module"][0], at_import=True))).path
    shutil.rmtree(project)
    (tmp_path / "ran").unlink()
    open_folder(path).plan()
    schedlab("report", path)
    assert not (tmp_path / "ran").exists()
    assert json.loads(schedlab("rerun", path, "0", "--json").out)["matches_stored"]
    assert (tmp_path / "ran").exists()
    next(path.glob("inputs/read/*helper.py")).write_text("SIGN = 2")
    assert "helper.py is missing or has changed" in schedlab("rerun", path, "0", status=2).err


def test_a_presets_weights_are_kept(project):
    samples = sorted((SAMPLES / "study-3/inputs").glob("weights-*"))
    (project / "mine.py").write_text(
        "from policies import preset\npreset('net', {'backfill': 'agent', 'backfill.weights': 'project/w.safetensors'})"
    )
    study, plans = write_study(project, **TINY, plugins="mine.py", policy="net", space=None), []
    for weights in (samples[0], samples[0].parents[1] / "weights/dql-0.safetensors"):
        shutil.copy(weights, project / "w.safetensors")
        plans.append(load_plan(study))
    assert plans[0].fingerprint != plans[1].fingerprint
    folder = run(plans.pop())
    shutil.rmtree(project)
    assert repeat(folder, "0").matches


SKELETON = """
from pathlib import Path
from sizes import BASE
def ring(me):
    yield me.allreduce(BASE * int((Path(__file__).parent / "factor").read_text()))
"""


def test_a_skeletons_modules_and_files_are_kept(project):
    for side, base in (("a", 64), ("b", 128)):
        _text(f"{side}/ring.py", SKELETON)(project, 0)
        _text(f"{side}/sizes.py", "BASE = {}")(project, base)
        _text(f"{side}/factor")(project, 1)
    jobs = {side: {"skeleton": f"{side}/ring.py", "ranks": 2} for side in "ab"}
    study = project / "study.yaml"
    study.write_text(json.dumps({"mix": {"topology": "mesh:k=2,n=2", "jobs": jobs}, "tracking": {"enabled": False}}))

    def sent(folder):
        a, b = repeat(folder, "0").jobs["bytes"].to_pylist()[:2]
        return b / a

    first = run(load_plan(study))
    (project / "b/factor").write_text("3")
    second = run(load_plan(study))
    shutil.rmtree(project)
    assert (sent(first), sent(second)) == (2, 6)
