"""What a policy, a machine and effects leave unused of each other. docs/effects.md lists it.

A stage that cannot work refuses the run in `prepare` or `connect`. What is here can run, and may be the control of an
experiment, so it is a warning.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from policies.learning.observations.effects import SHOWN
from policies.learning.weights import open_weights, path_in
from policies.policy import WEIGHTS
from policies.registry import STAGES
from sim_engine.effects.energy.power import Power
from sim_engine.effects.resilience.volumes import stated_io
from sim_engine.effects.settings import Effects
from sim_engine.machine.machine import Machine
from sim_engine.workloads.nodes import has_shared_nodes
from sim_engine.workloads.workload import Workload

_PLAN_AHEAD = ("mcts", "predictive", "oracle-predictive", "genetic")
_PREEMPT = ("preemptive", "round-robin")
_IGNORE_ESTIMATES = {"backfill": ("none", "first-fit"), "order": ("fcfs", "random", "class-aware")}
# The last three read no estimate either, but the pass that follows an outlived one may find the queue in another order.
_ORDERS_WITHOUT_ESTIMATES = (*_IGNORE_ESTIMATES["order"], "multifactor", "alignment", "latest-submit")


class Combination(NamedTuple):
    settings: Mapping[str, Any]
    workload: Workload
    effects: Effects

    @property
    def machine(self) -> Machine:
        return self.workload.machine or Machine()

    @property
    def has_cap(self) -> bool:
        power = self.effects.power
        return bool(power and (power.cap is not None or power.peak_cap is not None or power.cap_file))

    @property
    def observes_effects(self) -> bool:
        weights = self.settings.get(WEIGHTS)
        return (
            open_weights(weights).design.spec.observation if weights else self.settings.get("observation")
        ) == "effects"


class Remark(NamedTuple):
    text: str
    idle: str | None = None  # a key without which the schedule would be the same


def _idle(key: str, value: Any, why: str) -> Remark:
    shown = f"{value:g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else value
    return Remark(f"{key}={shown} changes nothing, since {why}", key)


class _Unread(NamedTuple):
    """Parameters of a stage that nothing reads `when` this holds of the stage's own values and the combination."""

    stage: str
    parameters: str
    when: Callable[[Mapping[str, Any], Combination], Any]
    why: str


def _zero(stage: str, parameters: str, switch: str) -> _Unread:
    return _Unread(stage, parameters, lambda own, _: not own[switch], f"its {switch} is 0")


_UNREAD = (
    _zero("multifactor", "max_age", "age"),
    _zero("multifactor", "favor_small small_relative_to_time", "size"),
    _zero("multifactor", "half_life fair_tree dampening", "fairshare"),
    _Unread("multifactor", "partition", lambda _, all_: not all_.machine.partitions, "the machine has no partitions"),
    _Unread("multifactor", "qos", lambda _, all_: not all_.machine.qos, "the machine has no QOS"),
    _zero("mcts", "depth exploration wait utilization started_only", "iterations"),
    _zero("predictive", "weekly alpha beta gamma clusters half_life", "forecast"),
    _Unread("knapsack", "pool_weight", lambda _, all_: not all_.machine.pools, "the machine has no pools"),
    _Unread("bbsched", "ssd_factor", lambda own, all_: not (own["ssd"] and all_.machine.nodes), "no SSD is weighed"),
    _Unread(
        "preemptive",
        "grace capability capacity gpu data_heavy other",
        lambda _, all_: not all_.workload.on_demand.any(),
        "no job is on-demand",
    ),
    _Unread("round-robin", "cycle", lambda own, _: own["trust"] == 1, "its trust is 1"),
    _Unread("dvfs", "carbon", lambda own, _: own["dear"] == 1, "its dear is 1"),
)


def _unread_parameters(combination: Combination) -> Iterator[Remark]:
    settings = combination.settings
    for key, name in settings.items():
        role = key if key in STAGES else "order"  # or a parameter that holds an order
        for rule in (rule for rule in _UNREAD if rule.stage == name and name in STAGES[role]):
            defaults = {parameter.name: parameter.default for parameter in STAGES[role][name].parameters}
            own = {parameter: settings[f"{key}.{parameter}"] for parameter in defaults}
            for parameter in rule.parameters.split():
                if own.get(parameter) != defaults.get(parameter) and rule.when(own, combination):
                    yield _idle(f"{key}.{parameter}", own[parameter], rule.why.replace("its ", f"{key}."))


def _idle_stages(combination: Combination) -> Iterator[Remark]:
    settings, workload, effects = combination
    machine, estimate, correct = combination.machine, settings["estimate"], settings.get("correct")
    if settings.get("place") == "best-fit" and len(machine.nodes) < 2 and not has_shared_nodes(workload):
        yield _idle("place", "best-fit", "the machine has neither shared nodes nor several types to choose from")
    if settings.get("place") == "fault-aware" and not (settings["place.memory"] or effects.alarms):
        yield _idle("place", "fault-aware", "place.memory is 0 and there are no alarms")
    if correct and settings.get("correct.reschedule", True) and estimate == "limit":
        interrupts = effects.failures or effects.corruption or settings["backfill"] in _PREEMPT
        if not (interrupts or effects.checkpoint):  # after which a job has an estimate below its limit
            yield _idle("correct", correct, "the estimate is the limit")
    if (
        estimate != "limit"
        and all(settings[role] in names for role, names in _IGNORE_ESTIMATES.items())
        and not (correct == "resubmit" or machine.maintenance or machine.reservations or combination.has_cap)
        and not (settings.keys() & {"place", "resize", "migrate"} or effects.failures)
    ):
        yield _idle(
            "estimate", estimate, f"neither order={settings['order']} nor backfill={settings['backfill']} reads it"
        )
    if settings["backfill"] == "round-robin":
        if settings["backfill.trust"] == 0 and settings["order"] != "fcfs":
            yield Remark(f"backfill=round-robin never follows order={settings['order']}, since backfill.trust is 0")
        if estimate != "limit" and settings["order"] == "predicted":
            yield Remark(f"backfill=round-robin ranks jobs by order.predictor, and not by estimate={estimate}")
    if (
        settings["order"] == "latest-submit"
        and correct != "resubmit"
        and settings["backfill"] not in ("batch-list", "round-robin")
    ):
        yield Remark("order=latest-submit is fcfs here, since nothing is resubmitted without correct=resubmit")
    for key, name in settings.items():
        if name == "predicted" and (by := settings[f"{key}.by"]) in _ORDERS_WITHOUT_ESTIMATES:
            yield Remark(f"{key}.predictor is unused, since {key}.by={by} reads no estimate")
    io = effects.io
    if "share" in settings and io and not (io.fraction or effects.checkpoint or stated_io(io, workload)):
        yield _idle("share", settings["share"], "no job does I/O or writes checkpoints")
    if settings.get("throttle") == "dvfs":
        if settings["throttle.frequency"] == settings["throttle.dear"] == 1 and not combination.has_cap:
            yield _idle("throttle", "dvfs", "throttle.frequency and throttle.dear are 1 and there is no cap")
        elif settings["throttle.dear"] < 1 and (flat := _flat_rate(effects, settings["throttle.carbon"])):
            yield Remark(f"throttle.dear is never used, since the {flat} is the same at all hours")
    if settings["backfill"] == "price-aware" and (flat := _flat_rate(effects, settings["backfill.carbon"])):
        yield Remark(f"backfill=price-aware always prefers hungry jobs, since the {flat} is the same at all hours")
    if WEIGHTS in settings and combination.observes_effects and not set(effects.names) & set(SHOWN):
        yield Remark(f"{path_in(settings[WEIGHTS])} was trained to observe effects, and none is on")


def _flat_rate(effects: Effects, carbon: bool) -> str | None:
    name = "carbon" if carbon else "price"
    rates = getattr(effects, name)
    return name if rates and not rates.file and rates.peak == rates.off_peak else None


def _blind_spots(combination: Combination) -> Iterator[Remark]:
    if (backfill := combination.settings["backfill"]) not in _PLAN_AHEAD:
        return
    machine, effects = combination.machine, combination.effects
    hidden = [name for name in effects.names if name not in ("power", "price", "carbon", "alarms")]
    if backfill != "genetic":  # whose plans have each job's true earliest start
        hidden += ["the power cap"] * combination.has_cap
        hidden += [key for key in ("maintenance", "reservations") if getattr(machine, key)]
        hidden += ["the kinds of nodes"] * (len(machine.nodes) > 1 or has_shared_nodes(combination.workload))
    if hidden:
        yield Remark(f"backfill={backfill} looks ahead without {', '.join(hidden)}; its real starts obey all rules")


def policy_remarks(combination: Combination) -> list[Remark]:
    """On the settings that have no effect here, and on what a search does not know."""
    return [*_idle_stages(combination), *_unread_parameters(combination), *_blind_spots(combination)]


def effect_remarks(combination: Combination) -> list[Remark]:
    """On the effects, and their keys, that this policy makes no use of."""
    settings, workload, effects = combination
    backfill, remarks = settings["backfill"], []
    if effects.contention and not (backfill.endswith("coschedule") or has_shared_nodes(workload)):
        remarks.append(_idle("contention", True, "no node is shared and backfill is not coschedule"))
    if effects.malleability and "resize" not in settings:
        remarks.append(_idle("malleability", True, "nothing resizes jobs without resize=malleable"))
    heeds_alarms = settings.get("place") == "fault-aware" or "migrate" in settings or combination.observes_effects
    if effects.alarms and not (heeds_alarms or (effects.checkpoint and effects.checkpoint.on_alarm)):
        remarks.append(Remark("nothing heeds the alarms without place=fault-aware, migrate or checkpoint.on_alarm"))
    interrupts = backfill in _PREEMPT or settings.get("correct") == "resubmit"
    if effects.checkpoint and not (interrupts or effects.failures or effects.corruption):
        remarks.append(Remark("checkpoints only take time here, since no job ever goes back to one"))
    if effects.power:
        unread = dict.fromkeys(("static_share", "cpu_bound") * ("throttle" not in settings), "there is no throttle")
        guesses = backfill == "price-aware" or combination.observes_effects
        keys = ("margin", "cap_announced", *["profiles"] * (not guesses))
        unread |= dict.fromkeys(keys * (not combination.has_cap), "there is no cap")
        for key, why in unread.items():
            if (value := getattr(effects.power, key)) != Power.model_fields[key].default:
                remarks.append(_idle(f"power.{key}", value, why))
    return remarks
