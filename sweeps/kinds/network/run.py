"""Running synthetic traffic on the flit-level network."""

from functools import cached_property

import sim_engine
from sim_engine.models.flits.results import NetworkResult
from sweeps.kinds.network.schema import FlitStudy, network_of
from sweeps.stored.folder import LINKS, TIMELINE
from sweeps.study.checks import corners
from sweeps.study.plan import Plan, Scenario
from sweeps.study.schema import Settings


class FlitPlan(Plan):
    study: FlitStudy

    @cached_property
    def scenarios(self) -> tuple[Scenario, ...]:
        first, count = self.study.seed, self.study.seeds
        return tuple(Scenario("train" if at < count else "held_out", first + at) for at in range(2 * count))

    def check(self) -> None:
        super().check()
        self.study.check_all_read([*corners(self.study), *self.study.baselines])

    def keeps_tables(self, is_held_out_pick: bool) -> bool:
        return is_held_out_pick or self.study.search.is_grid  # the report of a grid may draw any trial


class NetworkPlan(FlitPlan):
    tables = (LINKS, TIMELINE)

    def warm_up(self) -> None:
        sim_engine.run_network({"topology": "dragonfly:p=1,a=2,h=1", "warmup": 0, "cycles": 100})

    def simulate(self, settings: Settings, number: int) -> NetworkResult:
        return sim_engine.run_network(network_of(settings), self.scenarios[number].seed)
