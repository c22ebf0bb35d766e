"""Scenarios from YAML, and their replays."""

from sim_engine.base.documents import parse_yaml, validate
from sweeps.scenarios.change import Change
from sweeps.scenarios.today import Today
from sweeps.scenarios.waits import job_waits
from sweeps.sites.replay import SingleReplay
from sweeps.sites.site import Site

HOUR = 3600


def change(text):
    return validate(Change, parse_yaml(text))


def today_of(folder, *assignments, **options):
    return Today.of(Site(str(folder), {}, **options), assignments, folder=folder)


def schedule(result):
    return [result.jobs[name].to_pylist() for name in ("job_id", "start", "end")]


def simulated(folder, *assignments, **options):
    return schedule(SingleReplay(Site(str(folder), {}, **options), assignments).run())


def hours_waited(today, text):
    waits = job_waits(today.apply(change(text)).run()).by_row(len(today.jobs))
    return [None if wait != wait else round(wait / HOUR, 2) for wait in waits.tolist()]
