"""One recording: start a Slurm, play a site's users and operator on it, and dump it."""

import csv
import os
import sched
import statistics
import subprocess
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.recorder.site import RecordedSite, Submission, Variant
from orchestrator.dump import dump_script
from tests.support.accounted_slurm import AccountedSlurm, accounted_slurm

RATE = 60  # Slurm's seconds in one real second
JOB_NUMBERS = "submissions.csv"  # job ids differ between recordings, so this file gives each submission's

_RETRY = 120  # the seconds after which a user tries again when a limit on submitted jobs has refused one
_DRAIN = 10 * 3600  # how long the queue may take to empty after the last submission
_PATIENT_DAEMONS = "MessageTimeout=1000\nBatchStartTimeout=1000\nSlurmdTimeout=0"


def use_fast_clock(folder: Path) -> None:
    """Make the wall clock of every program that this process starts from here on run `RATE` times as fast."""
    library, source = folder / "fast_clock.so", Path(__file__).with_name("fast_clock.c")
    folder.chmod(0o755)
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    os.environ.update(LD_PRELOAD=str(library), FAST_CLOCK_RATE=str(RATE), FAST_CLOCK_START=str(time.time()))


def take_priority() -> None:
    """Run before all other work, as far as the system permits. Slurm inherits this, and each delay counts 60-fold."""
    with suppress(PermissionError):
        os.nice(-20)
        os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))


@contextmanager
def started(site: RecordedSite, variant: Variant) -> Iterator[AccountedSlurm]:
    settings = "\n".join([site.settings, _PATIENT_DAEMONS, variant.settings])
    latest = {line.partition("=")[0]: line for line in settings.splitlines() if line}
    conf = "\n".join([*latest.values(), site.hardware])
    with accounted_slurm(conf, site.users, site.accounts, {"gres.conf": site.gres}) as slurm:
        for command in (*site.limits, *variant.limits):
            slurm.run("sacctmgr", "-i", *command.split())
        yield slurm


class Recording:
    """The submissions to one Slurm. Its times are Slurm's seconds since it was made."""

    def __init__(self, slurm: AccountedSlurm, submissions: list[Submission]) -> None:
        self._slurm, self._submissions, self._began = slurm, submissions, time.monotonic()
        self._agenda = sched.scheduler(self._now, lambda seconds: time.sleep(seconds / RATE))
        self._unsent: dict[str, deque[int]] = defaultdict(deque)
        self._last_job: dict[str, str] = {}
        self._jobs: dict[int, str] = {}  # by the number of the submission
        self.refusals = 0

    def _now(self) -> float:
        return (time.monotonic() - self._began) * RATE

    def play(self, operations: list[tuple[float, str]]) -> None:
        """Submit every job and run the operator's commands, each at its time, and wait for the queue to empty."""
        for number, submission in enumerate(self._submissions):
            self._agenda.enterabs(submission.at, 0, self._arrive, (number,))
        for at, command in operations:
            self._agenda.enterabs(at, 0, self._slurm.run, tuple(command.split()))
        self._agenda.run()
        end = self._now() + _DRAIN
        while self._slurm.run("squeue", "-h").strip() and self._now() < end:
            time.sleep(2)
        time.sleep(3)  # until the last jobs are in the database

    def _arrive(self, number: int) -> None:
        user = self._submissions[number].user
        self._unsent[user].append(number)
        if len(self._unsent[user]) == 1:
            self._send(user)

    def _send(self, user: str) -> None:
        while self._unsent[user] and self._is_accepted(self._unsent[user][0]):
            self._unsent[user].popleft()
        if self._unsent[user] and self._now() < self._submissions[-1].at + _DRAIN:
            self.refusals += 1
            self._agenda.enter(_RETRY, 0, self._send, (user,))

    def _is_accepted(self, number: int) -> bool:
        _, user, options, runtime, patience, follows = self._submissions[number]
        if follows and user in self._last_job:
            options += f" --dependency=afterany:{self._last_job[user]}"
        command = ["sbatch", "--parsable", "-o", "/dev/null", *options.split(), "--wrap", f"sleep {runtime}"]
        done = subprocess.run([*self._slurm.prefix(user), *command], capture_output=True, text=True)
        if done.returncode:
            if "Submit" not in done.stderr:  # as in AssocMaxSubmitJobLimit
                raise RuntimeError(f"sbatch {options} failed: {done.stderr}")
            return False
        job = self._jobs[number] = self._last_job[user] = done.stdout.strip()
        if patience:
            self._agenda.enter(patience, 0, self._slurm.run, ("sh", "-c", f"scancel --state=PENDING {job} || true"))
        return True

    def save(self, folder: Path) -> None:
        days = int(self._now() / 86400) + 2
        self._slurm.run("sh", "-c", dump_script(), "dump", folder.resolve(), "--days", days)
        with (folder / JOB_NUMBERS).open("w") as file:
            csv.writer(file, lineterminator="\n").writerows([("submission", "job"), *sorted(self._jobs.items())])

    def overheads(self) -> tuple[float, float]:
        """The median and the 99th percentile of the seconds that a job took beyond its run time."""
        runtimes = {job: self._submissions[number].runtime for number, job in self._jobs.items()}
        rows = self._slurm.run("sh", "-c", "sacct -a -X -n -P -s CD -S now-30days -E now -o JobID,ElapsedRaw")
        pairs = (row.split("|") for row in rows.split())
        extra = [int(elapsed) - runtimes[job.partition("_")[0]] for job, elapsed in pairs]
        return statistics.median(extra), statistics.quantiles(extra, n=100, method="inclusive")[-1]
