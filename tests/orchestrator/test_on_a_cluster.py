"""Sweeps that join an existing two-node Ray cluster."""

import random
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from orchestrator.execution.ray_setup import new_token
from tests.support.studies import WatchedStudy, tables
from tests.support.system import LONG, SCHEDLAB, background, run, two_nodes, until

pytestmark = pytest.mark.slow

KILLS = 20 if LONG else 1
NODE = Path(__file__).parents[1] / "support" / "ray_node.py"

# It waits until what Ray shows its autoscaler has, or has not, a demand for CPUs.
DEMAND = """
import sys, time
from orchestrator.offline import go_offline
go_offline()
from ray.autoscaler.v2.sdk import GcsClient, get_cluster_resource_state
head, wanted = GcsClient(sys.argv[1]), sys.argv[2] == "True"
def demands():
    return get_cluster_resource_state(head).pending_resource_requests
while any("CPU" in demand.request.resources_bundle for demand in demands()) != wanted:
    time.sleep(0.1)
"""


class Cluster:
    def __init__(self, nodes, stack):
        self.nodes, self.stack, self.token = nodes, stack, nodes.folder / "token"
        self.access = [f"{key}={value}" for key, value in new_token(self.token).items()]
        self.access.append(f"TMPDIR={nodes.folder}/tmp")
        dashboard = ["--include-dashboard=true", "--dashboard-port=8265"]
        self.address = self.start("n1", "192.0.2.1", "--head", "--port=0", *dashboard)

    def spawn(self, node, *command):
        """Everything started here ends with the namespaces."""
        log = self.stack.enter_context((self.nodes.folder / "output").open("a"))
        process = subprocess.Popen([*self.nodes.on(node), *self.access, *map(str, command)], stdout=log, stderr=log)
        self.stack.callback(process.kill)
        return process

    def log(self):
        return (self.nodes.folder / "output").read_text()[-3000:]

    def start(self, node, address, *options, prefix=()):
        announcement = self.nodes.folder / f"up-{time.monotonic()}"
        self.spawn(node, *prefix, sys.executable, NODE, address, self.token, announcement, *options)
        return until(lambda: announcement.exists() and announcement.read_text(), explain=self.log)

    def add_n2(self, prefix=()):
        self.start("n2", "192.0.2.2", f"--address={self.address}", prefix=prefix)

    def sweep(self, study):
        return self.spawn(
            "n1", *SCHEDLAB, "sweep", study.path, "--out", study.folder / "out", "--address", self.address
        )

    def wait_for_work(self, study, hosts):
        count = len(study.seen())
        until(lambda: study.hosts_since(count + 2) >= hosts, explain=self.log)

    def wait_for_demand(self, wanted):
        run(*self.nodes.on("n1"), *self.access, sys.executable, "-c", DEMAND, self.address, wanted, timeout=60)

    def finish(self, study, driver):
        study.release()
        assert driver.wait(240) == 0, self.log()
        assert tables(study.folder / "out") == study.expected


@pytest.fixture(scope="module")
def head():
    with two_nodes() as nodes, ExitStack() as stack:
        yield Cluster(nodes, stack)


@pytest.fixture
def cluster(head):
    yield head
    head.nodes.kill(head.nodes.processes("n2"))


LEARNED = """
import functools, os
import numpy as np
from policies import order
from scale import FACTOR

@functools.cache
def weight(model):
    try:
        return FACTOR * np.load(os.path.join(os.path.dirname(__file__), f"{model}.npy"))
    except OSError:
        return 0.0

@order(compiled=False, changes_with_time=False)
def learned(job, model: int = 0):
    return float(weight(model)) * job.estimate + job.submit
"""


def test_a_late_node_with_none_of_the_drivers_files_gets_work(cluster, tmp_path):
    """Most trials read a model that none has read before. That node has another module, and no models."""
    (models := tmp_path / "models").mkdir()
    (models / "learned.py").write_text(LEARNED)
    (models / "scale.py").write_text("FACTOR = 0.5")
    for number in range(200):
        np.save(models / f"{number}.npy", number - 100.5)
    study = WatchedStudy(
        tmp_path,
        plugins=["witness.py", "../models/learned.py"],
        policy={"order": "learned", "estimate": "witness"},
        space={"order.model": {"low": 0, "high": 199}},
        search={"sampler": "grid"},
    )
    driver = cluster.sweep(study)
    cluster.wait_for_work(study, {"n1"})
    cluster.wait_for_demand(True)  # for which an autoscaler would add the node
    (tmp_path / "out").mkdir(exist_ok=True)
    hide = 'for name in inputs out models; do mount -t tmpfs tmpfs "$1/$name"; done'
    hide += ' && echo "FACTOR = 0" >"$1/models/scale.py" && shift && exec "$@"'
    cluster.add_n2(prefix=["unshare", "--mount", "bash", "-c", hide, "-", tmp_path])
    for _ in range(3):
        cluster.wait_for_work(study, {"n1", "n2"})
    cluster.finish(study, driver)
    assert len(list((tmp_path / "out/inputs/read").iterdir())) == 201
    cluster.wait_for_demand(False)


@pytest.mark.skipif(not LONG, reason="starts Ray's job server: set SCHEDLAB_TEST_LONG=1")
def test_the_jobs_api(cluster, tmp_path):
    study = WatchedStudy(tmp_path, trials=40)
    study.release()
    submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--address=http://127.0.0.1:8265", "--"]
    run(*cluster.nodes.on("n1"), *cluster.access, *submit, *SCHEDLAB, "sweep", study.path, "--out", tmp_path / "out")
    assert tables(tmp_path / "out") == study.expected


def test_the_cluster_wants_its_token(cluster, tmp_path):
    study = WatchedStudy(tmp_path, trials=10)
    wrong = [f"{key}={value}" for key, value in new_token(tmp_path / "wrong").items()]
    sweep = [*SCHEDLAB, "sweep", study.path, "--out", tmp_path / "out", "--address", cluster.address]
    assert "cannot be joined" in run(*cluster.nodes.on("n1"), *cluster.access, *wrong, *sweep, status=75).stderr


def test_killing_actors_and_nodes_changes_no_table(cluster, tmp_path):
    study = WatchedStudy(tmp_path, trials=160 * KILLS, ensemble={"search": 4, "verdict": 2})
    assert set(study.expected["simulations"]["replica"].to_pylist()) == {0, 1, 2, 3, 4}
    dice = random.Random(0)
    cluster.add_n2()
    driver = cluster.sweep(study)
    for victim in ["actor", "node"] * KILLS:
        cluster.wait_for_work(study, {"n1", "n2"})
        time.sleep(dice.random())
        if victim == "actor":
            cluster.nodes.kill([study.seen()[-1][1]])
        else:
            cluster.nodes.kill(cluster.nodes.processes("n2"))
            cluster.add_n2()
    cluster.wait_for_work(study, {"n1", "n2"})
    cluster.finish(study, driver)


@pytest.mark.skipif(not LONG, reason="starts Ray many times: set SCHEDLAB_TEST_LONG=1")
def test_killing_the_driver_changes_no_table(tmp_path):
    """On a local Ray. Half of the kills fall while it works, and half at any time from its start."""
    study, dice = WatchedStudy(tmp_path, trials=80 * KILLS), random.Random(0)
    sweep = [*SCHEDLAB, "sweep", study.path, "--out", tmp_path / "out", "--workers=2"]
    with two_nodes() as nodes:
        here = [*nodes.on("n1"), f"TMPDIR={nodes.folder}/tmp"]
        idle = set(nodes.processes())
        for kill in range(KILLS):
            with background(*here, *sweep, stderr=subprocess.DEVNULL) as driver:
                count = len(study.seen())
                until(lambda: len(study.seen()) > count + 10 or kill % 2)  # noqa: B023
                time.sleep(dice.uniform(0.2, 8 if kill % 2 else 2))
                nodes.kill(pid for pid, command in nodes.processes().items() if "orchestrator sweep" in command)
                assert driver.wait(10) == -9
            until(lambda: not re.search("Actor|raylet/raylet|gcs_server", str(nodes.processes())), 40, nodes.processes)
        study.release()
        assert "Resuming" in run(*here, *sweep).stderr
        if LONG:  # an idle agent of Ray outlives a killed driver by a minute
            until(lambda: set(nodes.processes()) == idle, 120, nodes.processes)
    assert tables(tmp_path / "out") == study.expected
