"""The keys of a replay study, and the policy and effects that they give each trial and baseline."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from policies.learning.weights import Weights
from sim_engine import InputError
from sim_engine.base.documents import BadKeyError, at_key, below_key, listed
from sim_engine.base.errors import excerpt
from sim_engine.effects.registry import BUILT_IN_METRICS
from sim_engine.metrics.definitions import OVERALL
from sweeps.study.policies import PolicyAndEffects, baseline_label, make_policy
from sweeps.study.schema import EnsembleStudy, Settings
from sweeps.study.schema.axes import check_workload_key, is_axis, is_workload_key
from sweeps.study.schema.study import MetricName, PolicyEntry
from sweeps.study.schema.training import Training


class ReplayStudy(EnsembleStudy):
    kind = "replay"
    is_default = True
    metrics = BUILT_IN_METRICS
    takes_own_metrics = True
    headline = tuple(metric.name for metric in OVERALL)

    plugins: Annotated[tuple[str, ...], listed] = ()
    """[Policy files](../guide/policies.md#write-a-policy-in-python) to load, whose stages and metrics the study may
    then name."""
    extra_metrics: Annotated[tuple[MetricName, ...], listed] = ()
    """Further [metrics](../guide/metrics.md) to show in every table. Those of the `plugins` are shown in any case."""
    # Loading turns the next two into `machine`, `policy` and `baselines`, so they are not stored.
    slurm_conf: str | None = Field(default=None, exclude=True)
    """A site's [`slurm.conf`](../models/slurm.md#in-a-study), which gives the machine and the settings of the preset
    `slurm`. It replaces that of a site folder."""
    slurm_dumps: Annotated[tuple[str, ...], listed] = Field(default=(), exclude=True)
    """Files with the output of `sacctmgr` and `sshare` at that site. Each replaces a site folder's of its kind."""
    policy: PolicyEntry = Field(default_factory=lambda: {"name": "easy"})
    """The [policy](../guide/policies.md) that the trials change. A file of
    [weights](../guide/training.md#use-the-weights-as-a-policy) may take the place of a preset."""
    training: Training | None = None
    """[Agents to train](../guide/training.md), which then run beside the baselines."""

    @model_validator(mode="after")
    def _with_axes_apart(self) -> Self:
        if axes := [key for key in self.space if is_axis(key)]:
            self._axes = {key.lower() if is_workload_key(key) else key: self.space[key] for key in axes}
            vars(self)["space"] = {key: dimension for key, dimension in self.space.items() if key not in axes}
        return self

    def check_keys(self) -> None:
        super().check_keys()
        for key in filter(is_workload_key, self.axes):
            check_workload_key(key, "space")
        for key in filter(is_workload_key, self.policy):
            raise BadKeyError(("policy", key), "it is a key of the workload. Set it under 'workloads' or 'space'.")
        for place, entry in enumerate(self.baselines):
            for key in filter(is_workload_key, entry):
                check_workload_key(key, "baselines", place)
        own = {key.lower(): value for key, value in self.policy.items() if is_axis(key)}
        apart = [self.label(it) for it in self.baselines if {k.lower(): it[k] for k in filter(is_axis, it)} != own]
        for place, constraint in enumerate(self.constraints):
            if constraint.relative_to in apart:
                problem = "that baseline runs on another workload or size of machine than the trials."
                raise BadKeyError(
                    ("constraints", place, "relative_to"), f"{problem} Name another, or give a plain bound."
                )

    @property
    def agent_training(self) -> Training | None:
        return self.training

    @property
    def deciding_metrics(self) -> set[str]:
        return {item.metric for item in self.objectives} | {item.metric for item in self.constraints}

    @property
    def named_metrics(self) -> set[str]:
        rewards = (name for entry in (self.training.agents if self.training else ()) for name in entry.reward)
        return {*self.deciding_metrics, *self.extra_metrics, *rewards}

    @property
    def named_effects(self) -> set[str]:
        """The first part of each key that it sets, among which are the names of all its effects."""
        return {key.partition(".")[0] for key in (*self.changed_keys, *self.effects.flat(), *self.effects.names)}

    @property
    def shown_metrics(self) -> list[str]:
        return [*self.extra_metrics, *super().shown_metrics]

    def check_metrics(self) -> None:
        super().check_metrics()
        for place, name in enumerate(self.extra_metrics):
            self.check_has_metric(name, "extra_metrics", place)

    def identity(self) -> dict[str, Any]:
        return {key: value for key, value in super().identity().items() if key != "extra_metrics"}

    @property
    def changed_keys(self) -> list[str]:
        return [*super().changed_keys, *self.policy]

    @property
    def sole_trial_label(self) -> str:
        return self.label(self.policy)

    def label(self, baseline: Settings) -> str:
        return baseline_label(baseline)

    def candidate(self, baseline: Settings | None, params: Settings) -> tuple[Settings, Weights | None]:
        made = make_policy(self.policy if baseline is None else baseline, params)
        return made.settings, made.policy.weights

    def restored(self, settings: Settings) -> Settings:
        return make_policy(settings).settings

    def check_baseline(self, place: int) -> None:
        changes = self._without_files(make_policy(self.baselines[place]).effect_changes)
        with below_key("baselines", place):
            self.effects.changed(changes)

    def check_trial(self, params: Settings) -> Settings:
        made = self._trial(params)
        with at_key("space"):
            changes = self._without_files(made.effect_changes)
        try:
            return made.settings | self.effects.changed(changes).flat()
        except BadKeyError as error:
            key = ".".join(map(str, error.key))
            raise BadKeyError(("space" if key in params else "policy", key), error.problem) from None

    def _without_files(self, changes: Settings) -> Settings:
        if keys := changes.keys() & self.effects.file_keys():
            problem = f"{min(keys)} names a file, which is the same for the whole study."
            raise InputError(f"{problem} Set it at the top of the study.")
        return changes

    def _trial(self, params: Settings) -> PolicyAndEffects:
        """Make a trial's policy. A mistake is reported at the key of `space` or `policy` that its message names."""
        try:
            return make_policy(self.policy, params)
        except InputError as error:
            message = str(error)
        subject = message.split()[0].rstrip(":").partition("=")[0]
        named = [key for key in (*params, *self.policy) if key == subject or f"no setting {excerpt(key)}" in message]
        if not named:
            raise BadKeyError(("space", "policy") if "policy" in params else ("policy",), message)
        key, problem = named[0], message.removeprefix(f"{subject}: ")
        if key in params and params.keys() & {"policy", key.rpartition(".")[0]} and "no parameter" in message:
            problem += " If it applies to some choices only, say which with 'when'."
        raise BadKeyError(("space" if key in params else "policy", key), problem)
