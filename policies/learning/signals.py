"""`@feature` and `@reward`, by which a user says what an agent observes and what it earns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from policies.registry import FEATURES, REWARDS, register
from policies.stages.fingerprint import fingerprint
from policies.stages.function import CALL, UserCode, decorator
from policies.stages.probes import probe_code
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.effects.registry import METRICS
from sim_engine.programs.declarations import declares

STEP_REWARDS = ("capability", "capacity", "goal")  # the built-in ones that every action earns
WHERE_OWN = "If it is one of your own, name its file in 'plugins' or --plugin, or load it with schedlab.load."


@dataclass(frozen=True)
class Signal:
    """A feature or a reward, as it was declared."""

    name: str
    summary: str
    source: str
    code: UserCode
    per_job: bool = False  # it is a reward that is paid when a job ends

    @cached_property
    def digest(self) -> str:
        return fingerprint(self.code)


def feature_named(name: Any) -> Signal:
    if not isinstance(name, str):
        raise InputError(f"a feature is given by its name, as in features=['mine'], and not as {excerpt(name)}.")
    if name not in FEATURES:
        hint = f"{suggest(name, FEATURES)} " if FEATURES else ""
        raise InputError(f"there is no feature {excerpt(name)}. {hint}{WHERE_OWN}")
    found: Signal = FEATURES[name]
    return found


@declares
def feature(function: Any = None, *, name: str | None = None, compiled: bool = True) -> Any:
    """Register a number that an agent can observe for each job in its window, beside a built-in observation.

    Args:
        function: It takes `(job)`, `(job, cluster)` or `(cluster)`, and returns a finite number, best from 0 to 1. It
            may be a class, as for `order`. It sees what a stage sees, and can only look at the cluster.
        name: The name under which `features` lists it. The default is the function's name.
        compiled: With False the code runs as plain Python.

    Example:
        >>> import gymnasium, schedlab
        >>> @schedlab.feature(compiled=False)
        ... def share_of_free(job, cluster):
        ...     return job.size / (job.size + cluster.free)
        >>> env = gymnasium.make("schedlab/Scheduling-v0", observation="jobs", window=4, features=["share_of_free"])
        >>> env.observation_space.shape
        (4, 9)
    """

    def declare(target: Any) -> None:
        code = probe_code(target, name, compiled)
        if code.sees_log:
            raise InputError(f"a feature cannot be an oracle, since no agent may see the future. Rename '{code.name}'.")
        register(FEATURES, Signal(code.name, code.summary, code.source, code))

    return decorator(function, declare)


@declares
def reward(function: Any = None, *, name: str | None = None, per: str = "action", compiled: bool = True) -> Any:
    """Register a reward that an agent earns during an episode. More is better. For one at the end, use `metric`.

    Args:
        function: It takes what a `feature` takes, and returns a finite number.
        name: The name under which `reward` chooses it. The default is the function's name.
        per: With "action", it gets the job that the agent has chosen, before that starts. With "job", it gets each
            measured job as that ends, with its `runtime`, and the agent's latest action earns the result.
        compiled: With False the code runs as plain Python.

    Example:
        >>> import gymnasium, schedlab
        >>> @schedlab.reward(per="job", compiled=False)
        ... def squared_wait(job):
        ...     return -(job.wait**2)
        >>> jobs = schedlab.Workload.from_arrays(submit=[0, 5], runtime=[10, 30], size=[4, 4], machine_size=4)
        >>> env = gymnasium.make("schedlab/Scheduling-v0", workload=jobs, reward="squared_wait")
        >>> _ = env.reset()
        >>> env.step(0)[1]
        -25.0
    """
    if per not in ("action", "job"):
        raise InputError(f"a reward cannot have per={excerpt(per)}. Give 'action' or 'job', or use @metric.")

    def declare(target: Any) -> None:
        code = probe_code(target, name, compiled)
        if code.name in STEP_REWARDS or code.name in METRICS:
            raise InputError(f"'{code.name}' is the name of a built-in reward or of a metric. Give yours another.")
        if per == "job" and "cluster" in code.arguments[CALL]:
            raise InputError(f"the reward '{code.name}' is paid per job, so it must take only the job.")
        register(REWARDS, Signal(code.name, code.summary, code.source, code, per == "job"))

    return decorator(function, declare)
