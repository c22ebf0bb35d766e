"""The agents that a study trains."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from policies.learning.recipes import Recipe
from sim_engine.base.documents import Number, Section, Whole, listed, lower_case, validate
from sweeps.study.schema.search import Dimension

DEFAULT_AGENT = "es"


def agent_mappings(agents: Any) -> list[Any]:
    """The value of `training.agents`, with its default and its shorthands written out."""
    agents = agents or DEFAULT_AGENT
    items = agents if isinstance(agents, list | tuple) else [agents]
    return [{"name": item} if isinstance(item, str) else item for item in items]


class AgentEntry(Recipe):
    label: str | None = Field(default=None, pattern=r"^[a-z0-9][a-z0-9_+-]{0,59}$")
    """Names its runs and files, in lower-case letters, digits, `_`, `+` and `-`; its `name` if absent."""
    space: dict[str, Dimension] = Field(default_factory=dict, max_length=30)
    """[Hyperparameters to search](../training.md#searching-hyperparameters): any of its keys above but `name`,
    `algorithm`, `reward`, `penalty` and `settings`."""
    trials: Whole = Field(default=8, ge=1, le=10_000)
    """Runs of that search, all with the first seed."""
    sampler: Annotated[Literal["tpe", "qmc", "random", "grid"], lower_case] = "tpe"
    """What chooses them."""
    in_flight: Whole = Field(default=2, ge=1, le=1000)
    """How many of them are under way at once."""

    @property
    def title(self) -> str:
        return self.label or self.name

    def recipe(self, params: Mapping[str, Any]) -> Recipe:
        return validate(Recipe, self.model_dump(include=set(Recipe.model_fields)) | dict(params))


class Training(Section):
    agents: Annotated[tuple[AgentEntry, ...], listed, Field(min_length=1, max_length=100)]
    """Each an [agent's](policies.md#agents) name, or these keys; `es` if absent."""
    seeds: Whole = Field(default=1, ge=1, le=100)
    """Runs per agent, from the study's `seed` on."""
    validation: Number = Field(default=0.25, gt=0, lt=1)
    """The last share of the training period. It gives no episodes, and chooses checkpoints and hyperparameters."""
    every_agent: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """Keys for all agents that do not set them."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        given = {str(key).lower(): item for key, item in value.items()}
        agents, shared = agent_mappings(given.get("agents")), given.get("every_agent")
        if isinstance(shared, Mapping):
            agents = [{**shared, **item} if isinstance(item, Mapping) else item for item in agents]
        return given | {"agents": agents}
