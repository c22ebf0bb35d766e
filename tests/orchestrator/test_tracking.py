"""Real MLflow: what a study shows in the embedded store, and what becomes of a user's edits."""

import os
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mlflow.entities import ViewType

from orchestrator.tracking.database import address_of, change, read_only_copy
from orchestrator.tracking.runs import ENTRY, WRITTEN
from orchestrator.tracking.track import MlflowClient, track
from orchestrator.tracking.ui import _find_store
from sweeps.finished.report import write_report
from sweeps.loading import open_finished, open_folder
from sweeps.report.entries import Results
from tests.support.mlflow_stores import OLDER_REVISION, make_older
from tests.support.studies import run_here, write_study
from tests.support.system import SCHEDLAB, run

pytestmark = pytest.mark.slow

MACHINE = {"accounts": {"optics": {"users": {"grace": 2}}}}
SEARCH = {"sampler": "nsga2", "trials": 30, "population": 6, "in_flight": 8}


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    place = tmp_path_factory.mktemp("tracked")
    folder = run_here(write_study(place, name="watched", machine=MACHINE, search=SEARCH), place / "out")
    write_report(folder)
    track(folder)
    return folder


@pytest.fixture
def moved(tracked, tmp_path):
    return open_folder(shutil.copytree(tracked.path, tmp_path / "moved here"))


def runs_in(client):
    return {
        run.info.run_name: run for run in client.search_runs([client.get_experiment_by_name("schedlab").experiment_id])
    }


def runs_of(folder, tmp_path):
    copy = shutil.copyfile(folder.path / "mlflow/mlflow.db", tmp_path / f"{os.urandom(4).hex()}.db")
    return runs_in(MlflowClient(f"sqlite:///{copy}"))


def test_training_curves_and_weights(tmp_path):
    agent = {"name": "es", "updates": 4, "episodes": 2, "episode_jobs": 50, "validations": 2}
    folder = run_here(write_study(tmp_path, space=None, training={"agents": agent}), tmp_path / "out")
    track(folder)
    track(folder)  # which adds no point twice
    client = MlflowClient(f"sqlite:///{shutil.copyfile(folder.path / 'mlflow/mlflow.db', tmp_path / 'copy.db')}")
    child, curve = runs_in(client)["es/0"], folder.read("training/curves.parquet").to_pydict()
    for key, column, steps in (("fitness", "train", [1, 2, 3, 4]), ("validation_fitness", "validation", [0, 2, 4])):
        logged = sorted((point.step, point.value) for point in client.get_metric_history(child.info.run_id, key))
        assert logged == [(step, curve[column][step]) for step in steps]
    assert child.data.params["updates"] == "4"
    assert child.data.metrics["held_out_max_wait"] == Results(folder).agents[0].score("held_out", "max_wait")
    assert list(folder.path.glob(f"mlflow/**/{child.info.run_id}/artifacts/es-0.safetensors"))


def test_a_run_per_study_with_children_for_baselines_and_front(tracked, tmp_path):
    runs, results = runs_of(tracked, tmp_path), Results(tracked)
    parent = runs.pop("watched on generated")
    assert parent.data.metrics["trials_complete"] == 30
    assert parent.data.tags["synthetic"] == "true"
    assert set(runs) == {"easy", "sjf", *(entry.label for entry in results.front)}
    assert {run.data.tags["mlflow.parentRunId"] for run in runs.values()} == {parent.info.run_id}
    row = tracked.trials.to_pylist()[int(parent.data.tags["recommended_trial"])]
    (marked,) = [run for run in runs.values() if run.data.tags.get("recommended") == "true"]
    assert (row["recommended"], marked.info.run_name) == (True, f"trial {row['trial']}")
    assert marked.data.metrics["ratio_held_out_max_wait"] == row["ratio_held_out_max_wait"]
    best = results.front[0]
    assert runs[best.label].data.metrics["held_out_max_wait"] == best.score("held_out", "max_wait")
    assert runs[best.label].data.metrics["held_out_response_ratio"] == best.score("held_out", "response_ratio")
    assert float(runs[best.label].data.params["order.size"]) == best.params["order.size"]


def test_a_machines_accounts_stay_out_of_mlflow(tracked):
    files = [path for path in (tracked.path / "mlflow").rglob("*") if path.suffix in (".db", ".json", ".csv")]
    assert {"mlflow.db", "manifest.json"} <= {path.name for path in files}
    assert not any(b"grace" in path.read_bytes() or b"optics" in path.read_bytes() for path in files)


def test_tracking_again_can_show_every_trial(moved, tmp_path):
    manifest = moved.path / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"trials": "front"', '"trials": "all"'))
    track(open_folder(moved.path))
    client = MlflowClient(f"sqlite:///{shutil.copyfile(moved.path / 'mlflow/mlflow.db', tmp_path / 'copy.db')}")
    assert len(client.search_runs(["1"])) == 1 + 2 + 30


def sql(database, statement, *values):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def every_run(client):
    experiments = [item.experiment_id for item in client.search_experiments(ViewType.ALL)]
    return {run.info.run_id: run for run in client.search_runs(experiments, run_view_type=ViewType.ALL)}


@pytest.fixture
def client(moved, monkeypatch):
    monkeypatch.setenv("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")  # tracking replaces the file
    return MlflowClient(address_of(moved.path / "mlflow/mlflow.db"))


@pytest.mark.parametrize("release", ["this", "first"])
def test_a_users_edits_outlive_tracking_and_extending(moved, client, tmp_path, release):
    database, ids = moved.path / "mlflow/mlflow.db", {name: run.info.run_id for name, run in runs_in(client).items()}
    parent, front = ids["watched on generated"], {entry.label for entry in Results(moved).front}
    if release == "first":
        sql(database, "DELETE FROM tags WHERE key IN (?, ?, 'search.trials')", ENTRY, WRITTEN)
        client.log_param(parent, "search.trials", 30)
    for name, run_id in ids.items():
        client.set_tag(run_id, "mlflow.note.content", f"my note on {name}")
        client.set_tag(run_id, "verdict", "keep")
        client.log_metric(run_id, "my_score", 7)
        client.update_run(run_id, name=f"my {name}")
    client.delete_run(ids["sjf"])
    client.rename_experiment("1", "my paper")
    own = next(moved.path.glob(f"mlflow/artifacts/*/{parent}/artifacts")) / "mine.txt"
    own.write_text("mine")

    track(moved)
    assert every_run(client).keys() == set(ids.values())
    longer = run_here(
        write_study(tmp_path, name="watched", machine=MACHINE, search=SEARCH), moved.path, {"search.trials": 60}
    )
    track(longer)

    runs, new_front = every_run(client), {entry.label for entry in Results(longer).front}
    assert front - new_front, "no trial has left the front"
    assert {run.info.run_name for key, run in runs.items() if key not in ids.values()} == new_front - front
    for name, run_id in ids.items():
        info, data = runs[run_id].info, runs[run_id].data
        assert (info.run_name, data.tags["mlflow.note.content"]) == (f"my {name}", f"my note on {name}")
        assert (data.tags["verdict"], data.metrics["my_score"]) == ("keep", 7)
        assert info.lifecycle_stage == ("deleted" if name == "sjf" else "active")
        assert name not in front or data.tags["kind"] == ("front" if name in new_front else "trial")
    assert {run.data.tags["mlflow.parentRunId"] for key, run in runs.items() if key != parent} == {parent}
    assert (runs[parent].data.metrics["trials_complete"], runs[parent].data.tags["search.trials"]) == (60, "60")
    assert not sql(database, "SELECT key FROM metrics GROUP BY run_uuid, key, step, value HAVING count(*) > 1")
    assert own.read_text() == "mine"
    assert own.with_name("trials.csv").read_text().count("\n") == 61


def test_what_schedlab_wrote_follows_the_study_unless_the_user_changed_it(moved, client):
    ids = {name: run.info.run_id for name, run in runs_in(client).items()}
    client.set_tag(ids["easy"], "state", "reviewed")
    client.delete_tag(ids["sjf"], "synthetic")
    moved.manifest["workloads"][0]["warnings"] = ["its clock is wrong"]
    track(moved)
    runs = runs_in(client)
    assert "its clock is wrong" in runs["watched on generated"].data.tags["mlflow.note.content"]
    assert runs["watched on generated"].data.tags["folder"] == str(moved.path)
    assert runs["easy"].data.tags["state"] == "reviewed"
    assert "synthetic" not in runs["sjf"].data.tags


def test_a_deleted_study_comes_back_only_when_asked_for(moved, client):
    ids = every_run(client).keys()
    other = client.create_run("1").info.run_id
    client.delete_experiment("1")
    assert track(moved, restore=False) is None
    assert not client.search_runs(["1"])
    assert track(moved)
    assert {run.info.run_id for run in client.search_runs(["1"])} == ids
    assert client.get_run(other).info.lifecycle_stage == "deleted"


def test_a_scripts_edit_during_tracking_is_kept(moved, client):
    parent, copies = runs_in(client)["watched on generated"].info.run_id, []

    def slow_change(address):
        if not copies:
            client.set_tag(parent, "theirs", "kept")
        copies.append(address)
        MlflowClient(address).set_tag(parent, "ours", "kept")

    change(moved.path / "mlflow", slow_change)
    assert client.get_run(parent).data.tags.items() >= {"theirs": "kept", "ours": "kept"}.items()


def test_a_store_of_an_older_mlflow_is_migrated_with_its_notes(moved, client, tmp_path):
    database, ids = moved.path / "mlflow/mlflow.db", every_run(client).keys()
    parent = runs_in(client)["watched on generated"].info.run_id
    client.set_tag(parent, "mlflow.note.content", "my note")
    make_older(database)
    older = database.read_bytes()
    assert every_run(MlflowClient(address_of(read_only_copy(database, tmp_path)))).keys() == ids
    track(moved)
    assert every_run(client).keys() == ids
    assert client.get_run(parent).data.tags["mlflow.note.content"] == "my note"
    assert database.with_name(f"mlflow.db.{OLDER_REVISION}").read_bytes() == older


@pytest.mark.parametrize("command", ["track", "ui"])
@pytest.mark.parametrize("problem", ["a newer MLflow", "not a whole MLflow database"])
def test_a_store_that_cannot_be_opened_is_left_as_it_is(moved, schedlab, command, problem):
    database = moved.path / "mlflow/mlflow.db"
    if "newer" in problem:
        sql(database, "UPDATE alembic_version SET version_num = 'f0f0f0f0f0f0'")
    else:
        database.write_bytes(b"no database" * 100)
    before = database.read_bytes()
    assert problem in schedlab(command, moved.path, status=2).err
    assert database.read_bytes() == before


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give files away")
def test_a_private_study_does_not_close_a_colleagues_store(tracked, tmp_path, schedlab):
    study = shutil.copytree(tracked.path, tmp_path / "runs/mine")
    shutil.copytree(study / "mlflow", shared := tmp_path / "runs/mlflow")
    os.chown(shared, 65534, -1)
    (shared / "mlflow.db").chmod(0o664)
    (study / "manifest.json").chmod(0o600)
    assert schedlab("track", "runs/mine").out == "MLflow: runs/mine/mlflow\n"
    assert (shared / "mlflow.db").stat().st_mode & 0o777 == 0o664


def test_the_ui_finds_a_studys_store_from_any_folder(tmp_path, monkeypatch):
    for name in ("study", "mlflow"):
        (tmp_path / "runs" / name).mkdir(parents=True)
    (tmp_path / "runs/mlflow/mlflow.db").touch()
    monkeypatch.chdir(tmp_path / "runs/study")
    assert _find_store(Path()) == tmp_path.resolve() / "runs/mlflow"


def test_an_unreachable_server_costs_no_result_and_shows_no_password(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}"
        study = write_study(tmp_path, tracking={"uri": f"http://ada:hunter2@{place}"})
        assignment = f"--set=tracking.uri=http://ada:hunter2@{place}/?token=hunter2"
        output = run(*SCHEDLAB, "sweep", study, assignment, "--workers=0", "--out=out", cwd=tmp_path)
    assert "Try again with: schedlab track out" in output.stderr
    assert "MLFLOW_TRACKING_PASSWORD" in output.stderr
    assert "held-out period" in output.stdout
    assert len(open_finished(tmp_path / "out").trials) == 30
    assert "hunter2" not in output.stdout + output.stderr
    assert not [path for path in (tmp_path / "out").rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
