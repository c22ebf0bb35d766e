"""What was understood of a site, on the terminal. Long lists are cut, so that a large site fits on two screens."""

import re
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.output.terminal import print_table
from sim_engine.base.units import format_bytes, format_duration
from sweeps.oneoff.workload_tables import set_aside_text
from sweeps.report.table import Row, Table, count_cell

Summary = Mapping[str, Any]

_MOST_ROWS = 8
_MOST_OMISSIONS = 12
_WIDEST_CELL = 70
_DURATIONS = {"max_time", "grace", "exempt", "max_age", "half_life", "calc_period", "test_time"}
_DURATIONS |= {"bf_interval", "bf_window", "bf_resolution", "bf_max_time", "bf_min_age_reserve"}
_WEIGHTS = ("age", "fairshare", "size", "partition", "qos", "cpus", "memory", "nodes", "gpus")
_RULES = {
    "dependencies": "depend on other jobs",
    "array_throttles": "are tasks of throttled arrays",
    "constraints": "ask for features",
    "gpu_types": "ask for a type of GPU",
    "several_partitions": "list several partitions",
    "reservations": "name a reservation",
    "exclusive": "share no node",
    "nice": "have a nice value",
    "holds": "were held by no known rule",
}


def print_site(site: Summary) -> None:
    _print_jobs(site)
    _print_machine(site)
    print()
    for label, text in (
        *([("Licences", _keys(site["pools"]).replace("license_", ""))] if site["pools"] else []),
        ("Priority", _priority(site)),
        ("Backfill", _keys(_stated(site, "backfill", "backfill", "bf_interval", "bf_window", "bf_max_job_test"))),
        ("Preemption", _preemption(site["preemption"])),
        ("Past usage", _past_usage(site)),
        ("Drains", _drains(site["drains"])),
        ("Reservations", _reservations(site["reservations"])),
        ("Rules", ", ".join(f"{count:,} jobs {_RULES[key]}" for key, count in site["rules"].items() if count)),
    ):
        _say(label, text or "none")
    for label, texts in (("Doubt", site["doubts"]), ("Note", site["warnings"])):
        if texts:
            print()
        for text in texts:
            _say(label, text)
    rows: list[Row] = [[count_cell(item["jobs"]), _safe(item["text"])] for item in site["omissions"]]
    _table("Not modelled, by the number of jobs that it can touch", ["jobs", "setting"], rows, _MOST_OMISSIONS)
    if not rows:
        print("\nSlurm's files set nothing that the model is known to leave out.")


def _print_jobs(site: Summary) -> None:
    about = [f"the cluster {site['cluster']}" if site["cluster"] else ""]
    about += [f"Slurm {site['slurm_version']}" if site["slurm_version"] else ""]
    _say("Site", ", ".join(filter(None, [site["workload"], *about])))
    home = Path(site["files"]["jobs.sacct"][0]).parent
    paths = [Path(path) for own in site["files"].values() for path in own]
    _say("Files", ", ".join(path.name if path.parent == home else str(path) for path in paths))
    if site["missing_files"]:
        _say("Missing", ", ".join(site["missing_files"]))
    if site["first_submit"]:
        period = f"submitted from {_time(site['first_submit'])} to {_time(site['last_submit'])}"
        if site["start"] and site["start"] > site["first_submit"]:
            period += f", replayed from the recorded state of {_time(site['start'])}"
        _say("Period", period + (f", dumped on {_time(site['dumped'])}" if site["dumped"] else ""))
    _say("Jobs", f"{site['jobs_read']:,} read: {site['jobs_simulated']:,} simulated{set_aside_text(site['set_aside'])}")


def _print_machine(site: Summary) -> None:
    nodes, rows = site["nodes"], list[Row]()
    for kind in sorted(nodes.values(), key=lambda kind: -kind["count"]):
        gpus = {f"gpu:{name}": count for name, count in kind["gpu_types"].items()}
        gres = {"gpu": kind["gpus"] - sum(gpus.values()), **gpus, **kind["gres"]}
        rows.append(
            [
                _cut(kind["hosts"], 28),
                *map(count_cell, (kind["count"], kind["cores"], kind["weight"])),
                format_bytes(kind["memory"]) if kind["memory"] else "",
                "shared" if kind["shared"] else "whole",
                _cut(",".join(f"{name}:{count:g}" for name, count in gres.items() if count), 28),
                _cut(",".join(kind["features"]), 28),
            ]
        )
    title = f"{sum(kind['count'] for kind in nodes.values()):,} nodes with {site['machine_size']:,} processors"
    _table(title, ["hosts", "nodes", "cores", "weight", "memory", "use", "GRES", "features"], rows)
    if not nodes:
        _say("Machine", f"{site['machine_size']:,} processors, since no slurm.conf describes the nodes")

    def node_count(keys: Mapping[str, Any]) -> int:
        return sum(nodes[name]["count"] for name in keys.get("nodes", nodes))

    partitions = {name: {"count": node_count(keys), **keys} for name, keys in site["partitions"].items()}
    _sections("Partitions", "partition", partitions, {"count": "nodes"}, ("nodes",))
    _sections("QOS", "QOS", site["qos"], {"priority": "priority"})
    accounts = {name: keys for name, keys in site["accounts"].items() if name != "root" or len(keys) > 4}
    _sections("Accounts", "account", accounts, {"users": "users"})


def _sections(title: str, noun: str, sections: Summary, counts: Mapping[str, str], hidden: Sequence[str] = ()) -> None:
    """The busiest first, each with its keys as a machine file has them."""
    rows: list[Row] = []
    for name, keys in sorted(sections.items(), key=lambda item: -item[1]["jobs"]):
        others = {key: value for key, value in keys.items() if key not in ("jobs", *counts, *hidden) and value != 0}
        numbers = (count_cell(keys.get(key, 0)) for key in ("jobs", *counts))
        rows.append([_cut(name, 24), *numbers, _cut(_keys(others), 2 * _WIDEST_CELL)])
    _table(title, [noun, "jobs", *counts.values(), "settings and limits"], rows)


def _table(title: str, header: list[str], rows: list[Row], most: int = _MOST_ROWS) -> None:
    if rows:
        more = f" ({most} of {len(rows):,}; --json has all)" if len(rows) > most else ""
        print(f"\n{title}{more}")
        print_table(Table(header, rows[:most]), wrap=True)


def _say(label: str, text: str) -> None:
    width = min(shutil.get_terminal_size((120, 0)).columns, 120)
    indents = {"initial_indent": f"{label}:".ljust(14), "subsequent_indent": " " * 14}
    print(textwrap.fill(_safe(text), max(width, 40), break_on_hyphens=False, **indents))  # type: ignore[arg-type]


def _safe(text: str) -> str:
    """A name in the site's files must not control the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "\ufffd", text)


def _cut(text: str, width: int) -> str:
    return _safe(text if len(text) <= width else f"{text[: width - 3]}...")


def _time(date: str) -> str:
    return date.replace("T", " ")[: len("2001-02-03 04:05")]


def _keys(keys: Mapping[str, Any], above: str = "") -> str:
    return ", ".join(_key(key, value, above) for key, value in keys.items())


def _key(key: str, value: Any, above: str) -> str:
    if isinstance(value, Mapping):
        return f"{key} {{{_keys(value, key)}}}"
    if isinstance(value, bool):
        return key if value else f"no {key}"
    if isinstance(value, list | str | None):
        return f"{key} {','.join(value) if isinstance(value, list) else value}"
    if key in _DURATIONS:
        return f"{key} {format_duration(value)}"
    is_bytes = key.startswith(("memory", "burst_buffer")) and above != "billing" and value >= 1 << 20
    return f"{key} {format_bytes(value) if is_bytes else f'{value:,.10g}'}"


def _stated(site: Summary, section: str, role: str, *always: str) -> dict[str, Any]:
    return {key: it for key, it in site[section].items() if key in always or f"{role}.{key}" in site["stated_settings"]}


def _priority(site: Summary) -> str:
    weights = {
        key: it for key, it in site["priority"].items() if it and (key in _WEIGHTS or re.search("[:]|^(gres|lic)", key))
    }
    always = (["max_age"] if "age" in weights else []) + (["half_life", "fair_tree"] if "fairshare" in weights else [])
    others = {key: it for key, it in _stated(site, "priority", "order", *always).items() if key not in _WEIGHTS}
    return "; ".join(filter(None, [_keys(weights) or "no weights, so first come, first served", _keys(others)]))


def _preemption(keys: Mapping[str, Any]) -> str:
    others = {key: keys[key] for key in ("mode", "exempt", "youngest_first") if keys[key]}
    return f"by {'QOS' if keys['by'] == 'qos' else keys['by']}, {_keys(others)}" if keys["by"] else ""


def _past_usage(site: Summary) -> str:
    count = site["associations_with_past_usage"]
    return (
        f"sshare shows fair-share usage from before the log for {count:,} of the users' associations" if count else ""
    )


def _drains(drains: Sequence[Mapping[str, Any]]) -> str:
    lost: Counter[str] = Counter()
    for drain in drains:
        lost[drain["host"]] += drain["duration"]
    longest = _listed(f"{host} for {format_duration(seconds)}" for host, seconds in lost.most_common())
    return f"{len(drains):,} in all, with {lost.total() / 3600:,.1f} node-hours: {longest}" if drains else ""


def _reservations(rows: Sequence[Mapping[str, Any]]) -> str:
    by_name: dict[str, list[Mapping[str, Any]]] = {}
    for row in sorted(rows, key=lambda row: -row["jobs"]):
        by_name.setdefault(row["name"], []).append(row)
    return _listed(
        f"{name} on {_cut(own[0]['hosts'], 28)} "
        + (f"{len(own):,} times" if own[1:] else f"from {_time(own[0]['start'])}")
        + f" for {format_duration(sum(row['duration'] for row in own))}{' in all' if own[1:] else ''}"
        + f", with {sum(row['jobs'] for row in own):,} jobs"
        for name, own in by_name.items()
    )


def _listed(texts: Iterable[str], most: int = 4) -> str:
    items = list(texts)
    return "; ".join(items[:most]) + (f"; and {len(items) - most:,} more" if len(items) > most else "")
