"""The flit-level network: its speed, and its agreement with BookSim 2."""

import csv
import os
import re
import resource
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from benchmarks.measuring import CONF, SCHEDLAB, run_process, show, with_cpu_time
from sim_engine import InputError, run_network

NODES, LOAD = 1056, 0.4
BOOKSIM = {
    "topology": "dragonflynew",
    "k": 4,
    "n": 1,
    "routing_function": "min",
    "traffic": "uniform",
    "injection_rate": LOAD,
    "injection_rate_uses_flits": 1,
    "packet_size": 10,
    "num_vcs": 2,
    "vc_buf_size": 256,
    "wait_for_tail_credit": 0,
    "vc_allocator": "separable_input_first",
    "sw_allocator": "separable_input_first",
    "credit_delay": 2,
    "routing_delay": 0,
    "internal_speedup": "2.0",
    "sim_type": "throughput",
    "sample_period": 1000,
    "warmup_periods": 1,
    "max_samples": 2,
}

_TOPOLOGIES = {"72": "dragonfly:p=2,a=4,h=2", "1056": "dragonfly:p=4,a=8,h=4"}


class Comparison(NamedTuple):
    name: str
    ours: float
    theirs: float
    tolerance: float | None

    @property
    def error(self) -> float:
        return self.ours / self.theirs - 1

    @property
    def agrees(self) -> bool:
        return self.tolerance is None or abs(self.error) <= self.tolerance


def reference_rows(folder: Path) -> list[dict[str, str]]:
    with (folder / "booksim_reference.csv").open() as file:
        return list(csv.DictReader(file))


def compare(row: dict[str, str]) -> tuple[str, list[Comparison]]:
    """A row's case in BookSim's window, or below saturation in one with 10,000 packets, so that our own noise is 1%."""
    load, minimal, cycles = float(row["offered_load"]), row["routing"] != "ugal", int(row["measured_cycles"])
    saturated = row["saturated"] == "1"
    keys = {
        "topology": _TOPOLOGIES.get(row["size"], row["topology"]),
        "routing": "min" if minimal else "ugaln",
        "traffic": "uniform" if row["traffic"] == "uniform" else "adversarial",
        "load": load,
        "warmup": cycles,
        "cycles": cycles if saturated else max(cycles, round(100_000 / (int(row["size"]) * load))),
    }
    ours = run_network(keys).metrics
    tolerance = 0.05 if minimal or not saturated else None
    found = [Comparison("throughput", ours["accepted_throughput"], float(row["accepted_throughput"]), tolerance)]
    if not saturated:
        latency, hops = float(row["mean_packet_latency_cycles"]), float(row["mean_hops"])
        found += [
            Comparison("latency", ours["mean_latency"], latency, 0.1 if minimal and load <= 0.4 else None),
            Comparison("routers", ours["mean_hops"] + 1, hops, 0.03 if minimal else None),
        ]
    return f"{row['topology']} {row['size']} {keys['routing']} {keys['traffic']} {load}", found


def _booksim_speed(binary: Path) -> float:
    """Flits per CPU second. It is credited with the full load in every cycle, also while it fills and drains."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case").write_text("".join(f"{key} = {value};\n" for key, value in BOOKSIM.items()))
        try:
            output = subprocess.run([binary.resolve(), "case"], cwd=folder, capture_output=True, text=True).stdout
        except OSError as error:
            raise InputError(f"{binary} cannot be run: {error.strerror}.") from None
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if not (cycles := re.search(r"Time taken is (\d+) cycles", output)):
        raise InputError(f"{binary} did not finish the case. Is it BookSim 2?")
    return int(cycles[1]) * NODES * LOAD / (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def published_settings() -> dict[str, Any]:
    """Those of Q-adaptive's paper."""
    return yaml.safe_load((CONF / "q_adaptive.yaml").read_text())["network"]


def _our_speed(keys: dict[str, Any], cycles: int) -> float:
    """Flits delivered per CPU second, from an empty network and with the time to set it up."""
    seconds, result = with_cpu_time(run_network, keys | {"load": LOAD, "warmup": 0, "cycles": cycles})
    return result.metrics["accepted_throughput"] * result.nodes * cycles / seconds


def speed(booksim: Path | None) -> None:
    _our_speed({}, 1)
    for routing in ("par", "q-adaptive"):
        ours = _our_speed(published_settings() | {"routing": routing, "learning": 0}, 3000)
        show(f"1,056 nodes, packets of one flit, {routing}", ours, "flits/s")
    show("theta, ugaln", _our_speed({"topology": "theta", "routing": "ugaln"}, 2000), "flits/s")
    ours = _our_speed({}, 13_000)
    show("1,056 nodes, uniform, minimal, load 0.4", ours, "flits/s")
    usage = run_process([*SCHEDLAB, "network", "--load", LOAD])
    show("  whole command", usage.seconds, "s")
    show("  its memory", usage.gigabytes, "GB", at_most=1)
    if booksim:
        theirs = _booksim_speed(booksim)
        show("  BookSim 2", theirs, "flits/s")
        show("  ours over BookSim's", ours / theirs, "times", at_least=20)


def agreement() -> None:
    folder = Path(os.environ.get("SCHEDLAB_DATA", ".")).resolve().parent / "reference"
    if not (folder / "booksim_reference.csv").exists():
        print("\nThe comparison with BookSim's results needs reference/booksim_reference.csv beside SCHEDLAB_DATA.")
        return
    print("\nOurs / BookSim's; * has a tolerance")
    judged: list[Comparison] = []
    for row in reference_rows(folder):
        case, found = compare(row)
        judged += [item for item in found if item.tolerance]
        cells = (f"{item.name} {item.ours:.4g} / {item.theirs:.4g}{'*' if item.tolerance else ''}" for item in found)
        print(
            f"{case:40}{''.join(f'{cell:32}' for cell in cells)}{'MISSED' if any(not i.agrees for i in found) else ''}"
        )
    for name in ("throughput", "latency", "routers"):
        items = [item for item in judged if item.name == name]
        worst = 100 * max(abs(item.error) for item in items)
        show(f"largest difference in {name}, {len(items)} rows", worst, "%", at_most=100 * (items[0].tolerance or 0))


def main(booksim: Path | None = None) -> None:
    speed(booksim)
    agreement()
