"""The keys of a file of scenarios."""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from sim_engine.base.documents import BadKeyError, Number, Section, Whole, listed
from sim_engine.base.errors import excerpt
from sim_engine.base.files import split_reference
from sweeps.kinds.whatif.capacity.schema import Headrooms, Purchase
from sweeps.kinds.whatif.metrics import METRICS
from sweeps.scenarios.change import Change
from sweeps.study.schema import Settings, Study
from sweeps.values import Name

TODAY = "today"
MOST_SCENARIOS = 200

_SEARCH_KEYS = ("space", "objectives", "constraints", "baselines", "search")


def _plain(value: Any) -> Any:
    """A value from YAML as JSON holds it."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return (
        str(value)
        if isinstance(value, float) and not math.isfinite(value)
        else json.loads(json.dumps(value, default=str))
    )


def _by_name(value: Any) -> Any:
    """Scenarios may also be a list, in which each has a `name`. One that is left empty changes nothing."""
    if isinstance(value, list):
        named: dict[str, Any] = {}
        for place, entry in enumerate(value):
            if not (isinstance(entry, Mapping) and entry.get("name") is not None):
                raise BadKeyError((place,), "in a list, each scenario needs a 'name'.")
            if str(entry["name"]) in named:
                raise BadKeyError((place,), f"two scenarios are called {excerpt(entry['name'])}. Rename one.")
            named[str(entry["name"])] = {key: item for key, item in entry.items() if key != "name"}
        value = named
    if not isinstance(value, Mapping):
        raise ValueError("give each scenario a name, followed by the keys of what it changes.")
    if len(value) > MOST_SCENARIOS:
        raise ValueError(f"there are {len(value):,} scenarios, and a file may have {MOST_SCENARIOS}. Divide it.")
    return {str(name): {} if change is None else change for name, change in value.items()}


class SiteKeys(Section):
    """The arguments and options of `schedlab simulate`. Paths start at the folder of the file."""

    shorthand = "log"

    log: str | None = None
    """A site folder, a log file or a public log's name. It may stand in place of these keys."""
    slurm_conf: str | None = None
    """As `--slurm-conf`."""
    slurm_dumps: Annotated[tuple[str, ...], listed] = ()
    """As `--slurm-dump`."""
    machine: str | None = None
    """As `--machine`."""
    policy: str | None = None
    """As `--policy`. Load a Python file under `plugins`, and name its preset."""
    plugins: Annotated[tuple[str, ...], listed] = ()
    """As `--plugin`."""
    set: Annotated[dict[str, Any], AfterValidator(_plain)] = Field(default_factory=dict)
    """As `--set`: dotted keys with their values, which hold today and in every scenario."""
    machine_size: Whole | None = Field(default=None, ge=1)
    """As `--machine-size`."""
    format: str | None = None
    """As `--format`."""
    columns: str | None = None
    """As `--columns`."""
    mapping: dict[str, str] = Field(default_factory=dict)
    """As `--map`."""
    flops: Number | None = Field(default=None, gt=0)
    """As `--flops`."""


class WhatIfStudy(Study):
    kind = "scenarios"
    also_chosen_by = ("site", "headroom", "purchase")
    defaults: ClassVar = {"objectives": "mean_submission_wait", "baselines": ()}
    why_no_other_keys = "a what-if study has the site under 'site', and each change under the name of a scenario"
    metrics = METRICS
    headline = always_shown = tuple(name for name in METRICS if not name.startswith(("reading_", "effort", "stopped")))
    has_front = False

    scenarios: Annotated[dict[Name, Change], BeforeValidator(_by_name)] = Field(default_factory=dict)
    """Makes it a [what-if study](../guide/what-if.md): the [changes](scenarios.md) to compare with today, by name."""
    site: SiteKeys = SiteKeys()
    """The site as it is today. `schedlab whatif SITE` and `--trace` replace its `log`."""
    copies: Whole | None = Field(default=None, ge=1, le=200)
    """How many times each scenario is replayed: on the log itself, and on [shaken copies](../models/what-if.md#copies)
    of it. If absent, it is from 16 for a short log down to 2 for a very long or slow one."""
    headroom: Headrooms = ()
    """Asks [how much more demand](../guide/capacity.md) the site can take before a stated wait is exceeded."""
    purchase: Purchase | None = None
    """Asks for [the best purchase](../guide/capacity.md) within a budget."""

    @classmethod
    def top_keys(cls) -> list[str]:
        return [key for key in super().top_keys() if key not in _SEARCH_KEYS]

    def check_keys(self) -> None:
        if not (self.scenarios or self.headroom or self.purchase):
            raise BadKeyError(("scenarios",), "there are none. Add one, as in 'scenarios: {busier: {demand: 1.2}}'.")
        if not self.site.log:
            remedy = "Add this key, or run `schedlab whatif SITE FILE`, or add --trace SITE."
            raise BadKeyError(("site",), f"nothing says which site the scenarios are for. {remedy}")
        for name, change in self.scenarios.items():
            if name.lower() == TODAY and change != Change():
                raise BadKeyError(("scenarios", name), "this name stands for the site without a change. Rename it.")

    @property
    def changes(self) -> dict[str, Change]:
        """The scenarios by their labels, none of which is that of today."""
        return {f"{name} (no change)" if name.lower() == TODAY else name: own for name, own in self.scenarios.items()}

    def identity(self) -> dict[str, Any]:
        """Of the site, it has the hash that `inputs` has put after each file's name, so the files may move."""
        site = self.site.model_dump(mode="json", exclude_defaults=True, exclude={"plugins"})
        site["log"] = split_reference(site.get("log", ""))[1]
        return {"site": site, "seed": self.seed, "copies": self.copies}

    def parts(self) -> dict[str, Any]:
        keys = self.model_dump(mode="json", exclude_defaults=True)
        parts = {f"scenarios.{name}": change for name, change in keys.get("scenarios", {}).items()}
        parts |= {f"headroom.{place}": goal for place, goal in enumerate(keys.get("headroom", ()))}
        return parts | ({"purchase": keys["purchase"]} if self.purchase else {})

    def _as_in_a_file(self, fields: dict[str, Any]) -> dict[str, Any]:
        """A change keeps only the keys that it has, since an empty key may differ from an absent one."""
        keys = super()._as_in_a_file(fields)
        if "scenarios" in keys:
            keys["scenarios"] = {name: settings_of(change)["change"] for name, change in self.scenarios.items()}
        return keys

    @property
    def has_held_out(self) -> bool:
        return False

    def label(self, baseline: Settings) -> str:
        return TODAY

    def candidate(self, baseline: Settings | None, params: Settings) -> tuple[Settings, None]:
        return settings_of(Change()), None

    def check_baseline(self, place: int) -> None:
        """There are none."""

    def check_trial(self, params: Settings) -> Settings:
        return settings_of(Change())


def settings_of(change: Change) -> dict[str, Any]:
    """What `WhatIfPlan.simulate` takes for a scenario."""
    return {"change": change.model_dump(mode="json", exclude_defaults=True)}
