"""Every name that the manual promises. `python -m tests.support.public` prints them for a release's sample."""

import inspect

import typer

import policies
import sim_engine
from orchestrator.batch.site import SiteProfile
from orchestrator.cli.main import app
from orchestrator.reference.keys import keys_of, study_keys
from orchestrator.reference.pages import OTHER_KEYS
from policies.learning.algorithms import AGENTS, EMPTY_KEYS
from policies.registry import PRESETS, STAGES
from sim_engine.effects.registry import METRICS
from sim_engine.workflows.dynamic import DynamicWorkflow


def _options(name, command):
    yield name, [option for item in command.params if item.param_type_name == "option" for option in item.opts]
    for word, inner in getattr(command, "commands", {}).items():
        yield from _options(f"{name} {word}", inner)


def public_names():
    """Under each owner, its names. A function's positional arguments come with their places."""
    names = dict(_options("schedlab", typer.main.get_command(app)))
    names |= {"presets": list(PRESETS), "agents": list(AGENTS), "metrics": list(METRICS)}
    sections = {"site": SiteProfile, "workflow": DynamicWorkflow}
    sections |= {title: section for title, (_, section) in OTHER_KEYS.items() if section not in sections.values()}
    for keys in (study_keys("study."), *(keys_of(section, f"{title}.") for title, section in sections.items())):
        for key in keys:
            names.setdefault(key.name.rpartition(".")[0], []).append(key.name.rpartition(".")[2])
    names["study.training.agents[]"] += EMPTY_KEYS
    for role, kinds in STAGES.items():
        names |= {f"{role}={name}": [item.name for item in kind.parameters] for name, kind in kinds.items()}
    for package in (sim_engine, policies):
        for name in package.__all__:
            member = getattr(package, name)
            arguments = inspect.signature(member).parameters.values() if inspect.isfunction(member) else ()
            if not inspect.ismodule(member):
                names[f"{package.__name__}.{name}"] = [
                    item.name if item.kind == item.KEYWORD_ONLY else f"{place}={item.name}"
                    for place, item in enumerate(arguments)
                ]
    return names


if __name__ == "__main__":
    for owner, names in public_names().items():
        print(f"{owner}:", *names)
