"""`schedlab list`."""

from typing import Any

from orchestrator.cli.options import Json, Plugins
from orchestrator.output.terminal import print_json, print_table, running_users_code


def list_everything(plugins: Plugins = None, as_json: Json = False) -> None:
    """List the policies, stages, effects, metrics and public logs.

    Which names can --policy, --set and a study file use? The list also covers agents, networks and skeletons.

    Example: `schedlab list --json`
    """
    from policies.learning.algorithms import AGENTS, ALGORITHMS
    from policies.orders.formula import COLUMNS, VARIABLES
    from policies.registry import FEATURES, PRESETS, REWARDS, STAGES, Role
    from sim_engine.effects.registry import METRICS, UNDIVIDED
    from sim_engine.effects.settings import described_effects
    from sim_engine.interconnect.settings import described_network
    from sim_engine.logs.catalogue import CATALOGUE
    from sim_engine.metrics.definitions import OVERALL, SIZE_CLASSES
    from sim_engine.models.applications.results import MIX_METRICS
    from sim_engine.models.applications.skeletons import described_skeletons
    from sim_engine.models.flits.results import NETWORK_METRICS
    from sweeps.report.table import Table

    with running_users_code(plugins):
        pass  # loading a file registers its stages
    stages: dict[str, dict[str, Any]] = {
        role: {
            name: {
                "summary": kind.summary,
                "parameters": {item.name: {"type": item.kind, "default": item.default} for item in kind.parameters},
            }
            for name, kind in kinds.items()
        }
        for role, kinds in STAGES.items()
    }
    stages[Role.ORDER]["(a formula)"] = {
        "summary": f"Arithmetic on {', '.join(VARIABLES + COLUMNS)}.",
        "parameters": {},
    }

    features = {name: {"summary": item.summary} for name, item in FEATURES.items()}
    rewards = {
        name: {"summary": item.summary, "per": "job" if item.per_job else "action"} for name, item in REWARDS.items()
    }

    def defined(metrics: dict[str, Any]) -> dict[str, Any]:
        return {name: {"unit": item.unit, "formula": item.formula} for name, item in metrics.items()}

    if as_json:
        listed = {
            "policies": {name: {"summary": item.summary, "settings": item.settings} for name, item in PRESETS.items()},
            "agents": {
                name: {"summary": kind.summary, "parameters": kind.recipe.model_dump(mode="json")}
                for name, kind in AGENTS.items()
            },
            "features": features,
            "rewards": rewards,
            "stages": stages,
            "effects": described_effects(),
            "metrics": defined(METRICS),
            "network": described_network() | {"metrics": defined(NETWORK_METRICS)},
            "mix": {"skeleton": described_skeletons(), "metrics": defined(MIX_METRICS)},
            "logs": {name: {"file": entry.file, "credit": entry.credit} for name, entry in CATALOGUE.items()},
        }
        print_json(listed)
        return

    agents = [[name, kind.summary] for name, kind in AGENTS.items()]
    tables = [Table(["policy", "what it does"], [[name, preset.summary] for name, preset in PRESETS.items()])]
    tables.append(Table(["agent", "to train with schedlab train --agent NAME"], agents))
    algorithms = [
        [name, str(recipe.__doc__), " ".join(f"{key}={default}" for key, default in recipe.own_defaults().items())]
        for name, (recipe, _, _) in ALGORITHMS.items()
    ]
    tables.append(Table(["algorithm", "what it does", "parameters"], algorithms))
    for title, own in (("feature", features), ("reward", rewards)):
        if own:
            tables.append(Table([title, "what it is"], [[name, item["summary"]] for name, item in own.items()]))
    others = {"effect": described_effects(), **described_network(), "skeleton": described_skeletons()}
    for role, kinds in (stages | others).items():
        rows = [
            [name, kind["summary"], " ".join(f"{key}={item['default']}" for key, item in kind["parameters"].items())]
            for name, kind in kinds.items()
        ]
        tables.append(Table([role, "lowest value first" if role == Role.ORDER else "what it does", "parameters"], rows))
    by_size = f"also by size, as {', '.join(f'NAME_{name}' for name in SIZE_CLASSES)}"
    tables.append(Table(["metric", by_size, "unit"], [[item.name, item.formula, item.unit] for item in OVERALL]))
    further = {"metric": UNDIVIDED, "network metric": NETWORK_METRICS.values(), "mix metric": MIX_METRICS.values()}
    for title, items in further.items():
        tables.append(Table([title, "definition", "unit"], [[item.name, item.formula, item.unit] for item in items]))
    tables.append(Table(["log", "credit"], [[name, entry.credit] for name, entry in CATALOGUE.items()]))
    for table in tables:
        print_table(table, wrap=True)
        print()
