"""The list of kinds, and choosing among them by the keys of a study file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sim_engine.base.documents import BadKeyError, validate
from sim_engine.base.errors import suggest
from sweeps.kinds import calibration, mix, network, petri, replay
from sweeps.study.schema import Study

if TYPE_CHECKING:
    from sweeps.report.reporter import Reporter
    from sweeps.stored.folder import StudyFolder

KINDS = {kind.study.kind: kind for kind in (replay.KIND, petri.KIND, network.KIND, mix.KIND, calibration.KIND)}


def read_study(content: Mapping[str, Any]) -> Study:
    """Validate a study as the kind that its keys choose. A key of another kind is ignored if it is null or false."""
    given = [str(key).lower() for key, value in content.items() if value is not None and value is not False]
    schemas = [kind.study for kind in KINDS.values()]
    named = [schema for schema in schemas if schema.kind in given and not schema.is_default]
    schema, *others = named or [schema for schema in schemas if schema.is_default]
    own, known = schema.top_keys(), dict.fromkeys(key for other in schemas for key in other.top_keys())
    if unknown := [str(key).lower() for key in content if str(key).lower() not in known]:
        raise BadKeyError((unknown[0],), f"unknown key. {suggest(unknown[0], known)}")
    if foreign := [other.kind for other in others] or [key for key in known if key in given and key not in own]:
        why = "a study is of one kind" if others else schema.why_not(foreign[0])
        raise BadKeyError((foreign[0],), f"it does not go with '{schema.kind}': {why}. Drop one of the two.")
    try:
        return validate(schema, {key: value for key, value in content.items() if str(key).lower() in own})
    except BadKeyError as error:
        if error.key[:1] == ("effects",):  # a file has these keys at its top level
            raise BadKeyError(error.key[1:], error.problem) from None
        raise


def reporter_for(folder: "StudyFolder") -> "Reporter":
    """The reporter of a finished study."""
    return KINDS[folder.study.kind].reporter()(folder)
