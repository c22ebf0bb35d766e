"""Jobs that can change size while they run."""

from sim_engine.combinations.rules import Unused
from sim_engine.effects.kind import EffectKind
from sim_engine.metrics.definitions import Metric

MALLEABILITY = EffectKind(
    "malleability",
    keys=f"{__name__}.settings:Malleability",
    build=f"{__name__}.effect:new_malleability",
    metrics=(Metric("resizes", "", "times that a running malleable job changed its size", "sum"),),
    rules=(Unused("nothing resizes jobs without resize=malleable", unless="resize"),),
)
