"""Traffic on the flit-level network. There is no workload: seeds are replicates, and fresh ones are held out."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from sim_engine import Workload
from sim_engine.base.documents import BadKeyError, below_key
from sim_engine.effects.settings import Effects
from sim_engine.interconnect.settings import NetworkSettings, read_network
from sim_engine.models.flits.results import LEARNING_METRICS, NETWORK_METRICS, UNSETTLED, NetworkResult
from sweeps.kinds.kind import Settings
from sweeps.kinds.model import NO_POLICY, Model, dotted, keys_of
from sweeps.stored.folder import LINKS, TIMELINE
from sweeps.study.checks import corners
from sweeps.study.plan import Period, Plan, Scenario
from sweeps.study.schema import Study

if TYPE_CHECKING:
    from sweeps.report.entries import Entry, Results
    from sweeps.report.page import Section

_CONDITIONS = ("topology", "traffic", "shift", "load", "arrivals", "patience", "packet_flits", "warmup", "cycles")


class Seeded(Model):
    """What the kinds at flit level share."""

    refused: ClassVar = dict.fromkeys(
        (*NO_POLICY, "workloads", "machine", "periods", *Effects.model_fields), "it simulates packets, not jobs"
    )
    period_names: ClassVar[Mapping[Period, str]] = {"train": "training", "held_out": "fresh"}
    period_noun = "seeds"

    def check_study(self, study: Study) -> None:
        for key in sorted(study.replay.model_dump(exclude_defaults=True).keys() - {"seeds"}):
            raise BadKeyError(("replay", key), f"a {self.name} study replays no log, and takes only 'seeds' here.")
        if study.search.prune:
            raise BadKeyError(
                ("search", "prune"), f"a {self.name} study has no windows to stop a trial after. Drop it."
            )

    def check_plan(self, plan: Plan) -> None:
        study = plan.study
        self.check_all_read(self.changed(study, case) for case in (*corners(study), *study.baselines))

    def scenarios(self, plan: Plan) -> tuple[Scenario, ...]:
        first, count = plan.study.seed, plan.study.replay.seeds
        periods: list[Period] = ["train", "held_out"]
        return tuple(Scenario(0, periods[at // count], 0, first + at, 0, 0, 0, 0) for at in range(2 * count))

    def keeps_tables(self, study: Study, is_held_out_pick: bool) -> bool:
        """The report of a grid may draw any trial."""
        return is_held_out_pick or study.search.sampler == "grid"

    def split(self, study: Study) -> str:
        count = study.replay.seeds
        return f"Each ran with {count} seed{'s' * (count > 1)}, and the best again with as many fresh ones."

    def caveats(self, results: "Results") -> list[str]:
        notes, entries = [], [*results.trials, *results.baselines]
        if spans := [cycles for entry in entries if (cycles := entry.score("train", "learning_cycles")) > 0]:
            notes.append(f"Routers that learn practised for up to {max(spans):,.0f} cycles before they were measured.")
        periods = results.folder.periods
        if unsettled := [entry for entry in entries if any(entry.score(period, "unsettled") > 0 for period in periods)]:
            notes.append(f"{UNSETTLED}: {_labels(unsettled)}.")
        if results.study.replay.seeds == 1:
            notes.append("With one seed there are no intervals; raise replay.seeds.")
        return notes


class Networks(Seeded):
    name = "network"
    defaults: ClassVar = {"baselines": (), "objectives": ("mean_latency", "accepted_throughput")}
    keys = keys_of("network", NetworkSettings)
    metrics = NETWORK_METRICS
    headline = tuple(name for name in NETWORK_METRICS if name not in LEARNING_METRICS)
    always_shown = ("accepted_throughput", "saturated", "p99_latency", "mean_latency")
    tables = (LINKS, TIMELINE)

    def own_settings(self, study: Study) -> dict[str, Any]:
        return dotted(self.name, _section(study).model_dump(exclude_none=True))

    def resolved(self, settings: Settings) -> Settings:
        """Keys that it does not read take their defaults, so that they do not tell equal runs apart."""
        network = _read(settings)
        defaults = {key: NetworkSettings.model_fields[key].default for key in network.unused}
        return dotted(self.name, network.model_dump(exclude_none=True) | defaults)

    def unread(self, settings: Settings) -> dict[str, str]:
        network = _read(settings)
        why = f"it does nothing with {network.routing} and {network.traffic} traffic on a {network.shape.kind}."
        return dotted(self.name, dict.fromkeys(network.unused, why))

    def warm_up(self, plan: Plan) -> None:
        _run(NetworkSettings(topology="dragonfly:p=1,a=2,h=1", warmup=0, cycles=100), 0)

    def run(self, plan: Plan, settings: Settings, scenario: Scenario, window: Workload | None) -> NetworkResult:
        return _run(_read(settings), scenario.seed)

    def tables_of(self, run: NetworkResult) -> dict[str, pa.Table]:
        return {LINKS: run.links, TIMELINE: run.timeline}

    def subject(self, study: Study, workloads: list[str]) -> str:
        return "several networks" if "network.topology" in study.space else _section(study).topology

    def conditions(self, study: Study) -> dict[str, object]:
        own = self.own_settings(study)
        return {key: study.space.get(f"network.{key}") or own.get(f"network.{key}") for key in _CONDITIONS}

    def caveats(self, results: "Results") -> list[str]:
        notes = ["The traffic is synthetic."]
        shown = [*results.chosen, *results.baselines]
        if full := _labels([entry for entry in shown if entry.score(results.period, "saturated") > 0]):
            notes.append(f"Saturated, so that without patience latency grows with the length of the run: {full}.")
        return notes + super().caveats(results)

    def sections(self, results: "Results", user_names: bool) -> "list[Section]":
        from sweeps.report.network_report import network_sections

        return network_sections(results)


def _labels(entries: "list[Entry]") -> str:
    labels = [entry.label for entry in entries]
    return ", ".join(labels if len(labels) <= 8 else [*labels[:8], "and more"])


def _section(study: Study) -> NetworkSettings:
    assert study.network
    return study.network


def _read(settings: Settings) -> NetworkSettings:
    with below_key("network"):
        return read_network({key.partition(".")[2]: value for key, value in settings.items()})


def _run(network: NetworkSettings, seed: int) -> NetworkResult:
    from sim_engine.models.flits.run import run_network

    return run_network(network, seed)


KIND = Networks()
