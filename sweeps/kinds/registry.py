"""The list of kinds, and choosing among them by the keys of a study file."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from sim_engine.base.documents import BadKeyError, validate
from sim_engine.base.errors import suggest
from sim_engine.effects.registry import EFFECTS
from sweeps.evaluation.campaign import Campaign
from sweeps.evaluation.candidates import TrainedAgent
from sweeps.evaluation.course import Course
from sweeps.evaluation.tasks import Outcome
from sweeps.kinds.calibration.run import CalibrationPlan
from sweeps.kinds.calibration.schema import CalibrationStudy
from sweeps.kinds.mix.run import MixPlan
from sweeps.kinds.mix.schema import MixStudy
from sweeps.kinds.network.run import NetworkPlan
from sweeps.kinds.network.schema import NetworkStudy
from sweeps.kinds.petri.run import PetriPlan
from sweeps.kinds.petri.schema import PetriStudy
from sweeps.kinds.replay.run import ReplayPlan
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.kinds.whatif.campaign import WhatIfCampaign
from sweeps.kinds.whatif.run import WhatIfPlan
from sweeps.kinds.whatif.schema import WhatIfStudy
from sweeps.search.past import SearchPast
from sweeps.stored.folder import StudyFolder
from sweeps.study.plan import Plan
from sweeps.study.schema import Study

if TYPE_CHECKING:
    from sweeps.report.reporter import Reporter


class Kind(NamedTuple):
    study: type[Study]
    plan: type[Plan]
    reporter: str  # as MODULE:CLASS. It is imported on demand, so that workers never load Matplotlib.
    campaign: Callable[..., Course] = Campaign


_KINDS = (
    Kind(ReplayStudy, ReplayPlan, "sweeps.kinds.replay.report:ReplayReporter"),
    Kind(PetriStudy, PetriPlan, "sweeps.kinds.petri.report:PetriReporter"),
    Kind(NetworkStudy, NetworkPlan, "sweeps.kinds.network.report:NetworkReporter"),
    Kind(MixStudy, MixPlan, "sweeps.kinds.mix.report:MixReporter"),
    Kind(CalibrationStudy, CalibrationPlan, "sweeps.kinds.calibration.report:CalibrationReporter"),
    Kind(WhatIfStudy, WhatIfPlan, "sweeps.kinds.whatif.report.reporter:WhatIfReporter", WhatIfCampaign),
)
KINDS = {kind.study.kind: kind for kind in _KINDS}


def read_study(content: Mapping[str, Any]) -> Study:
    """Validate a study as the kind that its keys choose. A key of another kind is ignored if it is null or false."""
    given = [str(key).lower() for key, value in content.items() if value is not None and value is not False]
    schemas = [kind.study for kind in KINDS.values()]
    chosen = {schema: key for schema in schemas for key in given[::-1] if key in (schema.kind, *schema.also_chosen_by)}
    named = [schema for schema in chosen if not schema.is_default]
    schema, *others = named or [schema for schema in schemas if schema.is_default]
    own, known = schema.top_keys(), dict.fromkeys(key for other in schemas for key in other.top_keys())
    unknown = [str(key).lower() for key in content if str(key).lower() not in known]
    for key in unknown:
        first, dot, rest = key.partition(".")
        if dot and (first in known or first in EFFECTS):
            raise BadKeyError((key,), f"unknown key. Nest it, as in {first}: {{{rest}: ...}}.")
        if key == "effects" and schema.is_default:
            remedy = "Each effect is a key of the study itself, as in power: {node_watts: 300}."
            raise BadKeyError((key,), f"unknown key. {remedy}")
    if schema.is_default:  # any of them may be a user's effect, which shows once the plugins are loaded
        own += [key for key in unknown if key in EFFECTS or "plugins" in given]
    if unknown := [key for key in unknown if key not in own]:
        hint = suggest(unknown[0], own if schema is WhatIfStudy else known)
        hint += " Scenarios go under the key 'scenarios'." if schema is WhatIfStudy and schema.kind not in given else ""
        raise BadKeyError((unknown[0],), f"unknown key. {hint}")
    if foreign := [chosen[other] for other in others] or [key for key in known if key in given and key not in own]:
        why = "a study is of one kind" if others else schema.why_not(foreign[0])
        raise BadKeyError(
            (foreign[0],), f"it does not go with '{chosen.get(schema, schema.kind)}': {why}. Drop one of the two."
        )
    try:
        return validate(schema, {key: value for key, value in content.items() if str(key).lower() in own})
    except BadKeyError as error:
        if error.key[:1] == ("effects",):  # a file has these keys at its top level
            raise BadKeyError(error.key[1:], error.problem) from None
        raise


def campaign_for(
    plan: Plan,
    known: Iterable[Outcome[Any]] = (),
    has_tables: Callable[[str], bool] = lambda task_id: False,
    agents: Iterable[TrainedAgent] = (),
    past: SearchPast | None = None,
) -> Course:
    """What hands out the simulations of a plan, other than those whose outcomes are `known`."""
    course = KINDS[plan.study.kind].campaign
    return course(plan, known, has_tables, agents, *([past] if course is Campaign else []))


def reporter_for(folder: StudyFolder) -> "Reporter":
    """The reporter of a finished study."""
    return pkgutil.resolve_name(KINDS[folder.study.kind].reporter)(folder)
