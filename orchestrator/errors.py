"""Ways in which a run ends early, each with its exit status."""

import signal

from sim_engine.base.errors import SchedlabError

FAILED = 1
BAD_INPUT = 2
TRY_AGAIN = 75  # EX_TEMPFAIL of sysexits.h


class RunError(SchedlabError):
    """The input was valid, but the run failed."""

    status = FAILED


class ClusterLostError(RunError):
    """The connection to Ray was lost. Running the same command again may succeed."""

    status = TRY_AGAIN


class StoppedError(RunError):
    """A signal asked the run to stop, and it has saved its results."""

    def __init__(self, number: int, saved: int, things: str = "simulations") -> None:
        name = signal.Signals(number).name
        super().__init__(f"stopped by {name} with {saved:,} {things} saved. The same command resumes the study.")
        self.number, self.status = number, 128 + number
