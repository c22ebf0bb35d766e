"""Record a site on the real Slurm, under several variants of its settings side by side. Run it as root."""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Barrier, BrokenBarrierError, Lock

from benchmarks.recorder import campus, institute
from benchmarks.recorder.recording import Recording, started, take_priority, use_fast_clock
from benchmarks.recorder.site import Variant

SITES = {"campus": campus.SITE, "institute": institute.SITE}
UNCHANGED = {"today": Variant(), "today-again": Variant()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recorder", description=__doc__)
    parser.add_argument("site", choices=SITES)
    parser.add_argument("out", type=Path, help="the folder that gets one site folder for each variant")
    parser.add_argument("variants", nargs="*", help="default: all; over five at once disturb each other on two cores")
    parser.add_argument("--seed", type=int, default=1, help="the same seed and demand give the same submissions")
    parser.add_argument("--demand", type=float, default=1, help="a factor on the rate of submissions")
    parser.add_argument("--hours", type=float, default=12, help="of submissions; each takes a real minute")
    arguments = parser.parse_args()
    site = SITES[arguments.site]
    variants = UNCHANGED | site.variants
    names = list(dict.fromkeys(arguments.variants or variants))
    for name in names:
        if name not in variants:
            parser.error(f"{arguments.site} has no variant {name!r}; choose from {', '.join(variants)}")
        if (arguments.out / name).exists():
            parser.error(f"{arguments.out / name} exists; name another folder")
    if not (arguments.demand > 0 and arguments.hours >= 0.5):
        parser.error("--demand must be above 0, and --hours at least 0.5")
    submissions = sorted(site.submissions(arguments.seed, arguments.hours, arguments.demand), key=lambda one: one.at)
    starting, all_started = Lock(), Barrier(len(names))

    def record(name: str) -> None:
        with ExitStack() as stack:
            stack.callback(all_started.abort)  # or the others would wait for one that failed to start
            with starting:  # a start is hard work, so none overlaps another start or a recording
                slurm = stack.enter_context(started(site, variants[name]))
            all_started.wait()
            time.sleep(2.3 * names.index(name) + 1)  # so that they do not all submit at the same instants
            recording = Recording(slurm, submissions)
            recording.play(site.operations(arguments.hours))
            recording.save(arguments.out / name)
            median, worst = recording.overheads()
            print(
                f"{arguments.out / name}: jobs took {median:.0f} s beyond their run time at the median, and "
                f"{worst:.0f} s at the 99th percentile. A limit refused {recording.refusals} submits.",
                flush=True,
            )

    with tempfile.TemporaryDirectory() as folder:
        use_fast_clock(Path(folder))
        take_priority()
        with ThreadPoolExecutor(len(names)) as threads:
            runs = [threads.submit(record, name) for name in names]
    for run in sorted(runs, key=lambda run: isinstance(run.exception(), BrokenBarrierError)):
        run.result()


if __name__ == "__main__":
    main()
