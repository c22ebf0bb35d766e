import json
from pathlib import Path

import pyarrow.csv
import pytest

from sim_engine.interconnect.settings import ROUTINGS, TRAFFIC, NetworkSettings
from sim_engine.interconnect.shapes import SIZES
from sim_engine.models.flits.results import NETWORK_METRICS
from tests.support.networks import SMALL


@pytest.fixture
def network(schedlab):
    return lambda line, status=0: schedlab("network", *line.split(), status=status)


@pytest.mark.slow
def test_one_global_link_limits_adversarial_traffic(network):
    output = network("--topology dragonfly:p=4,a=8,h=4 --routing min --traffic adversarial --load 0.3 --json")
    found = json.loads(output.out, parse_constant=pytest.fail)
    assert found["accepted_throughput"] == pytest.approx(1 / 32, rel=0.01)
    assert (found["nodes"], found["max_hops"], found.keys() >= NETWORK_METRICS.keys()) == (1056, 3, True)
    assert "is saturated" in output.err


def test_text_files_and_seeds(network):
    line = f"--topology {SMALL} --set cycles=500 --links-out links.csv --timeline-out time.csv"
    first = network(line)
    assert ("72 nodes" in first.out, "p99_latency" in first.out, first.err) == (True, True, "")
    assert [len(pyarrow.csv.read_csv(name)) for name in ("links.csv", "time.csv")] == [2 * 72 + 36 * 5, 52]
    assert "--force" in network(line, 2).err
    assert network(f"{line} --force").out == first.out != network(f"{line} --force --set seed=1").out


def test_a_window_without_packets(network):
    output = network("--topology torus --set warmup=0 --set cycles=3 --json")
    assert (json.loads(output.out)["mean_latency"], "No packet" in output.err) == (None, True)
    assert "mean_latency" in network("--topology torus --set warmup=0 --set cycles=3").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--topology fattree --routing par", "par does not fit a fattree. Choose from: min, d-mod-k."),
        ("--set buffer_flit=3", "Did you mean 'buffer_flits'?"),
        ("--set q_epsilon=0.1", "q_epsilon has no effect on min"),
        ("--load 0.1 --set load=0.2", "Keep one"),
        ("--load nan", "load"),
        ("--set seed=x", "seed"),
    ],
)
def test_refusals(network, line, message):
    output = network(line, 2)
    assert (message in output.err, output.out) == (True, "")


def test_list(schedlab):
    found, text = json.loads(schedlab("list", "--json").out)["network"], schedlab("list").out
    assert found["routing"]["fpar"]["parameters"] == {"fpar_threshold": {"type": "float", "default": 50}}
    for role, names in {"topology": SIZES, "routing": ROUTINGS, "traffic": TRAFFIC, "metrics": NETWORK_METRICS}.items():
        assert list(found[role]) == [name for name in names if f"\n{name} " in text] == list(names)


def test_the_manual_names_everything():
    page = (Path(__file__).parents[2] / "docs/models/network.md").read_text()
    names = [*NetworkSettings.model_fields, *ROUTINGS, *TRAFFIC, *SIZES]
    assert [name for name in names if f"`{name}`" not in page] == []
