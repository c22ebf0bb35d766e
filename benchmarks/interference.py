"""The Theta 2022 year with the link-load model."""

from typing import Any

import policies
from benchmarks.measuring import cpu_time, show
from sim_engine import Workload, read_workload, simulate
from sim_engine.effects.interference.routes import build_routes
from sim_engine.interconnect.shapes import read_shape


def _seconds(log: Workload, **keys: Any) -> float:
    return cpu_time(lambda: simulate(log, policies.make("easy"), effects={"interference": keys}).metrics)


def main() -> None:
    theta = read_workload("theta-2022")
    seconds = cpu_time(lambda: build_routes(str(read_shape("theta"))))
    show("the tables of Theta's network, once per process", seconds, "s")
    _seconds(theta.window(theta.time_at(0), theta.time_at(0.01)))
    for routing in ("ugaln", "min", "valn"):
        show(f"easy on theta-2022 with {routing}", _seconds(theta, routing=routing), "s", at_most=30)
    show("  with ugaln, heavy jobs only and a random reference", _seconds(theta, heavy=1, reference="random"), "s")
    flat = "dragonfly:p=6,a=12,h=6,g=61"
    build_routes(str(read_shape(flat)))
    show("  with ugaln on a 1D dragonfly, link by link", _seconds(theta, topology=flat), "s", at_most=30)
