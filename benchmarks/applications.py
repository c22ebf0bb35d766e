"""What running skeletons costs, beside synthetic traffic on the same 1,056 nodes."""

from benchmarks.measuring import show, with_cpu_time
from sim_engine import run_mix, run_network
from sim_engine.models.applications.expansion import prepare
from sim_engine.models.applications.settings import read_mix

NODES, FLIT_BYTES = 1056, 32


def _beside_synthetic(flits: int, messages: int, rounds: int) -> None:
    """Uniform traffic of the same load, packets and length, in CPU time and with all that is set up."""
    job = {"skeleton": "uniform", "size": flits * FLIT_BYTES, "messages": messages, "rounds": rounds}
    seconds, result = with_cpu_time(run_mix, {"jobs": [job]})
    sent, cycles = NODES * flits * messages * rounds, round(1000 * result.metrics["mix_time"])
    load = sent / (NODES * cycles)
    plain, synthetic = with_cpu_time(run_network, {"load": load, "warmup": 0, "cycles": cycles})
    theirs = synthetic.metrics["accepted_throughput"] * NODES * cycles / plain
    show(f"uniform, messages of {flits} flits, load {load:.2f}", sent / seconds, "flits/s")
    show("  synthetic traffic", theirs, "flits/s")
    show("  time per flit, over synthetic traffic's", theirs * seconds / sent, "times")
    show("  of which to expand the skeleton", 100 * with_cpu_time(prepare, result.mix, 0)[0] / seconds, "%")


def main() -> None:
    run_mix({"jobs": "ping-pong"})
    run_network({"warmup": 0, "cycles": 1})
    _beside_synthetic(130, 2, 15)
    _beside_synthetic(10, 16, 15)
    seconds, (job,) = with_cpu_time(prepare, read_mix({"jobs": "allreduce:ranks=256,algorithm=ring"}), 0)
    show("expanding, matching and rehearsing a ring allreduce", len(job.program.size) / seconds, "messages/s")
    for name in ("cosmoflow", "alexnet", "milc", "lammps", "nekbone"):
        show(f"{name} with its defaults", with_cpu_time(run_mix, {"jobs": name})[0], "s")
