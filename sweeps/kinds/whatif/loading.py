"""Reading a what-if study's site, and trying every scenario on it before anything is replayed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from policies.plugins import Plugin
from sim_engine import InputError, Workload
from sim_engine.base.documents import BadKeyError, Key, at_key, below_key
from sim_engine.base.overrides import top_key
from sim_engine.effects.switches import effects_in, unswitched_message
from sweeps.kinds.whatif.capacity.searches import searches_of
from sweeps.kinds.whatif.inputs import Inputs, assignments_of, site_of
from sweeps.kinds.whatif.schema import WhatIfStudy
from sweeps.kinds.whatif.tally import FEWEST_SUBMISSIONS
from sweeps.questions.breakdown import submission_weights
from sweeps.scenarios.today import Today
from sweeps.sites.replay import split_assignments
from sweeps.study.plan import Origin

_COPIES = ((10_000, 16), (40_000, 8), (300_000, 4))  # for a log of up to so many jobs
_FEWEST_COPIES = 2


class Loaded(NamedTuple):
    study: WhatIfStudy  # which names the copies of its files
    log: Workload  # as it was read
    inputs: Inputs
    plugins: tuple[Plugin, ...]
    today: Today  # made from the files themselves


def default_copies(jobs: Workload) -> int:
    """A long log averages its own chaos, and a very short one would be changed by shaking."""
    if submission_weights(jobs)[jobs.measured].sum() < FEWEST_SUBMISSIONS:
        return 1
    return next((copies for most, copies in _COPIES if len(jobs) <= most), _FEWEST_COPIES)


@contextmanager
def _of_scenario(*key: str | int) -> Iterator[None]:
    with at_key(*key), below_key(*key):
        yield


@contextmanager
def _of_site(key: Key | None) -> Iterator[None]:
    """A mistake in what the command line gave is not blamed on the file."""
    try:
        yield
    except InputError as error:
        raise (BadKeyError(key, str(error)) if key else InputError(str(error))) from error


def load(study: WhatIfStudy, origin: Origin) -> Loaded:
    """Every mistake is found on the user's own files, so that its message names them."""
    inputs, plugins = Inputs(origin), []
    for place, name in enumerate(study.site.plugins):
        with at_key("site", "plugins", place):
            plugins.append(Plugin.read(inputs.path(name, "site", "plugins"), for_study=True))
            plugins[-1].install()
    for name in effects_in({source for plugin in plugins for source in plugin.program.sources}):
        if name not in (top_key(key) for key in study.site.set):
            raise BadKeyError(("site", "set"), unswitched_message(name, f"'{name}: true'", f"'{name}: false'"))
    with _of_site(None if any(key.startswith("site.") for key in origin.overridden) else ("site",)):
        keys = inputs.located_site(study.site)
        site, assignments = site_of(keys), assignments_of(keys, study.seed)
        log = replace(site, machine_changes=split_assignments(assignments).machine).read(study.seed)
        today = Today.of(site := replace(site, jobs=log), assignments)
        keys = inputs.packed_site(keys, site, today)
    located, packed = {}, {}
    for name, change in study.scenarios.items():
        located[name] = own = change.model_copy(update=inputs.located(change, "scenarios", name))
        with _of_scenario("scenarios", name):
            today.review(own)
            packed[name] = own.model_copy(update=inputs.packed(own, site))
    for search in searches_of(study.headroom, study.purchase, located, today.workload):
        for change in search.changes_to_check:
            with _of_site((search.key,)):
                today.apply(change)
    study = study.model_copy(update={"site": keys, "scenarios": packed})
    return Loaded(study, log, inputs, tuple(plugins), today)
