"""Sweeps on a real local Ray."""

import os
import re
import signal
import socket
import subprocess

import pytest

from tests.support.studies import SMALL, WatchedStudy, tables, trained, write_study
from tests.support.system import SCHEDLAB, background, need, run, until

pytestmark = pytest.mark.slow

MISBEHAVING = """
import ctypes, time
from policies import estimate, order

@estimate(compiled=False)
def python(job, fault: int = 0):
    if fault == 1:
        raise KeyError("oh")
    while fault == 2:
        try:
            time.sleep(1)
        except Exception:
            pass
    if fault == 3:
        bytearray(1 << 30)
    if fault == 4:
        ctypes.string_at(0)
    return job.limit

@order
def spin(job):
    x = job.wait
    while x >= 0:
        x = (x + 1) % 7
    return x
"""


def test_a_whole_sweep_with_training_needs_loopback_only_and_tries_nothing_else(tmp_path):
    need("strace", "ip", namespaces=True)
    training = {"agents": {"name": "es", "updates": 3, "episode_jobs": 50}}
    defaults = {"objectives": None, "ensemble": None}  # which give a full report
    study = WatchedStudy(tmp_path, trials=30, space=SMALL["space"], training=training, **defaults)
    study.release()
    alone = ["unshare", "--net", "bash", "-c", 'ip link set lo up && exec "$@"', "-"]
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-o", tmp_path / "calls"]
    # The program must bring its own offline settings. The namespace has no route out in any case.
    plain = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "MLFLOW_", "DO_NOT"))}
    sweep = [*SCHEDLAB, "sweep", study.path, "--out=out", "--workers=2", "--set=tracking.enabled=true"]
    assert "MLflow: " in run(*alone, *trace, *sweep, cwd=tmp_path, env=plain).stdout
    calls = (tmp_path / "calls").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls
    assert trained(tmp_path / "out") == trained(tmp_path / "undisturbed")


def test_simulations_that_raise_hang_or_crash_fail_alone(tmp_path):
    (tmp_path / "bad.py").write_text(MISBEHAVING)
    (tmp_path / "policies.py").write_text("raise ImportError('a file in the working folder has hidden a package')")
    study = write_study(
        tmp_path,
        plugins="bad.py",
        periods={"train": 0.5},
        policy={"estimate": "python"},
        space={"order": ["sjf", "spin"], "estimate.fault": {"choices": [1, 2, 3, 4, 0], "when": {"order": "sjf"}}},
        search={"sampler": "grid"},
        limits={"timeout": "2s", "memory": "300M"},
    )
    output = run(*SCHEDLAB, "sweep", study, "--out=out", "--workers=2", cwd=tmp_path)
    errors = tables(tmp_path / "out")["trials.parquet"]["error"].to_pylist()
    expected = ["bad.py, line 8: KeyError", "within 2 s", "ran out of memory", "killed its worker", None, "within 2 s"]
    assert [words in error if words else error is None for words, error in zip(expected, errors, strict=True)] == [
        True
    ] * 6, errors
    assert output.stderr.count(" failed: ") == 5


def test_ctrl_c_saves_every_finished_result_and_leaves_no_worker(tmp_path):
    study = WatchedStudy(tmp_path)
    sweep = [*SCHEDLAB, "sweep", study.path, "--out", tmp_path / "out", "--workers=2"]
    with background(
        *sweep, stderr=subprocess.PIPE, process_group=0, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as driver:
        until(lambda: len(study.seen()) > 20 and len(set(study.seen())) == 2)
        assert "is being written by" in run(*sweep, status=2).stderr
        os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
        message = driver.communicate(timeout=60)[1]
    assert driver.returncode == 130
    assert "Traceback" not in message
    saved = int(re.search(r"with (\d+) simulations saved", message)[1])
    assert saved >= len(study.seen())
    until(lambda: not any(os.path.exists(f"/proc/{pid}/cwd") for _, pid in study.seen()), 20)
    study.release()
    assert f"Resuming with {saved} stored" in run(*sweep[:-1], "--workers=0").stderr
    assert tables(tmp_path / "out") == study.expected


def test_a_full_disk_loses_no_result(tmp_path):
    need("mount", namespaces=True)
    study = WatchedStudy(tmp_path, search={"sampler": "random", "trials": 700, "in_flight": 8})
    study.release()
    (tmp_path / "disk").mkdir()
    script = """
        mount -t tmpfs -o size=4800k tmpfs disk
        "$@" 2>first; echo $? >>first
        mount -o remount,size=64m disk
        "$@" 2>second && cp -r disk/out out
    """
    sweep = [*SCHEDLAB, "sweep", study.path, "--out=disk/out", "--workers=0"]
    run("unshare", "--mount", "bash", "-c", script, "-", *sweep, cwd=tmp_path)
    first = (tmp_path / "first").read_text()
    assert re.search(r"No space left on device.*resumes the study.\n1\n$", first), first
    done = int(re.findall(r"trials (\d+)/700", first)[-1])
    stored = int(re.search(r"Resuming with ([\d,]+)", (tmp_path / "second").read_text())[1].replace(",", ""))
    simulations = study.expected["simulations"].to_pylist()
    needed = {row["task_id"] for row in simulations if row["period"] == "train" and (row["trial"] or 0) < done - 8}
    assert 0 < len(needed) <= stored
    assert tables(tmp_path / "out") == study.expected


def test_a_wrong_address_is_put_down_to_its_source(schedlab, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")  # as for `ray job submit`
    assert "RAY_ADDRESS is 'http:" in schedlab("sweep", write_study(tmp_path), status=2).err
    assert "--address is 'head'" in schedlab("sweep", write_study(tmp_path), "--address=head", status=2).err


def test_an_address_where_no_ray_is(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        sweep = [*SCHEDLAB, "sweep", write_study(tmp_path), "--out", tmp_path / "out"]
        output = run(*sweep, f"--address=127.0.0.1:{unused.getsockname()[1]}", status=75)
    assert "cannot be joined" in output.stderr
    with pytest.raises(FileNotFoundError):
        tables(tmp_path / "out")
