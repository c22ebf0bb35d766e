"""What the example policy files cost on a real log, against the built-in EASY."""

import functools

import policies
from benchmarks.measuring import CONF, cpu_time, show, with_cpu_time
from sim_engine import read_workload, simulate

_COMPILED = {  # by file: the settings, and the most times EASY's time that is allowed
    "fair_share": ({"order": "fair_share"}, 3),
    "gpu_area": ({"order": "gpu_area"}, None),
    "pool_reservation": ({"backfill": "reserve_pool"}, None),
}


def main() -> None:
    log = read_workload("kth-sp2")
    easy = functools.partial(simulate, log, policies.make("easy"))
    easy()
    for file, (settings, most) in _COMPILED.items():
        policies.load(CONF / "examples" / f"{file}.py")
        replay = functools.partial(simulate, log, policies.make("easy", settings))
        show(f"{file}: compiling, and the first replay", with_cpu_time(replay)[0], "s")
        show(f"{file} on kth-sp2", cpu_time(replay, 15) / cpu_time(easy, 15), "times easy", at_most=most)
    policies.load(CONF / "examples" / "online_predictor.py")
    for every in ("0", "1h"):
        policy = policies.make("sjf", {"estimate": "online_ridge", "estimate.batch_every": every})
        show(
            f"online_predictor on kth-sp2, batch_every={every}", cpu_time(functools.partial(simulate, log, policy)), "s"
        )
