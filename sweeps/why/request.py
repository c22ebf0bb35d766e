"""What a job asked for, as data and in words."""

from typing import Any

from sim_engine import Workload
from sim_engine.workloads.arrays import demand_names
from sweeps.questions.names import Names, counted
from sweeps.questions.words import duration_words, listed
from sweeps.report.table import printable


def request_of(log: Workload, row: int, names: Names) -> dict[str, Any]:
    one = log.part(log.jobs.slice(row, 1))
    (job,) = one.jobs.to_pylist()
    user, account = (one.texts(column)[0][0] for column in (names.user_column, names.account_column))
    return {
        "size": job["size"],
        "nodes": job["nodes"] if (job.get("nodes") or 0) > 0 else None,
        "limit": None if job.get("limit_unknown") else job["limit"],
        "resources": {name: job[name] for name in demand_names(one)},
        "partition": job.get("partitions") or job.get("partition") or None,
        **{key: job.get(key) or None for key in ("gpu_type", "qos", "constraint", "depends_on")},
        "reservation": names.reservation(job["reservation"].partition("#")[0]) if job.get("reservation") else None,
        "account": names.account(account) if account else None,
        "user": names.user(user) if user else None,
    }


def request_words(own: dict[str, Any], names: Names) -> str:
    nodes = own["nodes"] and (names.machine.nodes or own["nodes"] != own["size"])
    amounts = [names.amount("cores", own["size"])]
    for name, amount in own["resources"].items():
        amounts.append(names.amount(f"gpus:{own['gpu_type']}" if name == "gpus" and own["gpu_type"] else name, amount))
    words = [
        listed(amounts),
        nodes and f"on {counted(own['nodes'], 'nodes')}",
        own["constraint"] and f"with the feature {printable(own['constraint'])}",
        own["limit"] and f"for up to {duration_words(own['limit'])}",
    ]
    places = [
        f"{noun} {printable(str(own[key]).replace(',', ' or '))}"
        for key, noun in (("partition", "partition"), ("qos", "QOS"), ("reservation", "reservation"))
        if own[key]
    ]
    return f"It asked for {' '.join(filter(None, words))}{f', in {listed(places)}' if places else ''}."
