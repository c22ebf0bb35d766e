"""What the stages declare of the keys in a study's space. A folder keeps it, since its report runs no user's code."""

from policies.parameters import StageParameter
from policies.registry import STAGES
from sweeps.kinds.replay.seeds import is_a_users_stage
from sweeps.study.checks import corners
from sweeps.study.schema import Settings, Study


def _meaning(parameter: StageParameter, owner: str, settings: Settings) -> str:
    """A built-in stage's meanings refer to the symbols of its formula, which a figure lacks."""
    if is_a_users_stage(settings[owner]):
        return parameter.meaning
    return f"The exponent of {parameter.name}" if parameter.meaning.startswith("The exponent") else ""


def declared_keys(study: Study) -> dict[str, dict[str, str]]:
    """The `meaning` and the `unit` of each key that is a stage's parameter, unless the stages to choose from differ."""
    found: dict[str, set[tuple[str, str]]] = {}
    for params in corners(study):
        settings = study.candidate(None, params)[0]
        for key in params:
            owner, _, name = key.rpartition(".")
            stage = STAGES.get(owner.rpartition(".")[2], {}).get(settings.get(owner, ""))
            for item in (item for item in (stage.parameters if stage else ()) if item.name == name):
                found.setdefault(key, set()).add(
                    (_meaning(item, owner, settings), "s" if item.kind == "duration" else "")
                )
    return {key: dict(zip(("meaning", "unit"), min(own), strict=True)) for key, own in found.items() if len(own) == 1}
