"""Studies as jobs on the Slurm of `two_nodes`."""

import re

from tests.support.system import SCHEDLAB, run, until


class Job:
    def __init__(self, slurm, out, submission):
        self.slurm, self.out = slurm, out
        self.id = re.search(r"Submitted job (\d+)", submission.stdout)[1]

    def field(self, name):
        return re.search(rf"\b{name}=(\S+)", run(*self.slurm.on("n1"), "scontrol", "show", "job", self.id).stdout)[1]

    def log(self):
        path = self.out / "batch" / "job.log"
        return path.read_text() if path.exists() else ""

    def wait_for(self, condition):
        until(condition, 240, self.log, every=0.3)

    def finish(self):
        self.wait_for(lambda: self.field("JobState") not in ("PENDING", "RUNNING", "COMPLETING"))
        assert self.field("JobState") == "COMPLETED", self.log()
        assert "has done its work" in self.log()
        assert not list((self.out / "batch").glob("token*"))


def submit(slurm, study, out, *options, variables=()):
    command = [*SCHEDLAB, "submit", study.path, "--nodes=2", "--time=10m", "--out", out, *options]
    return Job(slurm, out, run(*slurm.on("n1", study.folder), *variables, *command))


def assert_nothing_is_left(slurm):
    def left():
        return [command for command in slurm.processes().values() if re.search("ray|python|srun", command)]

    until(lambda: not left(), 15, left)
