"""The words by which figures and printed tables call metrics, settings and trials."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from sim_engine.metrics.definitions import SIZE_CLASSES, Metric
from sweeps.study.metrics import OF_ALL_KINDS

_LONGEST_MEANING = 40  # that can stand for a name
_WORDS = {
    **{"max": "maximum", "min": "minimum", "p95": "95th-percentile", "p99": "99th-percentile"},
    **{"utilization": "utilisation", "neighbor": "neighbour", "comm": "communication", "corun": "co-run"},
    **{"gpu": "GPU", "gpus": "GPUs", "io": "I/O", "qos": "QOS", "ssd": "SSD", "cpu": "CPU", "gini": "Gini"},
}
_METRICS = {
    **{"mean_response": "mean response time", "energy_joules": "energy", "peak_watts": "peak power"},
    **{"cap_excess_watts": "power above the cap", "carbon_kg": "carbon emitted", "io_bytes": "data moved"},
    **{"jobs_on_demand": "on-demand jobs", "mean_groups": "mean number of groups", "mix_time": "time of the mix"},
    **{"lost_to_tests": "share lost to test runs", "backlog_jobs": "jobs in the backlog"},
    **{"makespan_ratio": "makespan over its bound", "response_ratio": "response over its bound"},
}
_KEYS = {
    **{"policy": "preset", "order.starvation": "starvation limit"},
    **{"workload.load": "offered load", "network.load": "offered load"},
    **{"workload.generate.load": "generated load", "workload.add.estimates": "overestimation factor"},
    **{"workload.add.estimates.factor": "overestimation factor", "workload.add.on_demand": "share of on-demand jobs"},
}
_KEY_PATTERNS = {
    r"machine\.nodes\.(.+)\.count": r"\1_nodes",
    r"workload\.add\.(\w+)\.share": r"share of jobs with \1",
    r"workload\.generate\.(.+)": r"generated \1",
    r"workload\.(?:add\.)?(.+)": r"\1",
    r"(?:network|mix)\.(.+)": r"\1",
}


class Named(str):
    """A text that programs read as it is, as in CSV, and that people see as `shown`.

    Example:
        >>> label = Named("trial 7", "balanced (trial 7)")
        >>> label, shown(label)
        ('trial 7', 'balanced (trial 7)')
    """

    shown: str

    def __new__(cls, text: str, shown: str = "") -> Self:
        named = super().__new__(cls, text)
        named.shown = shown or text
        return named


def shown(text: str) -> str:
    return text.shown if isinstance(text, Named) else text


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(items: Sequence[str], last: str = "and") -> str:
    """Items joined as in "a, b and c"."""
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def tidied(name: str) -> str:
    """A name from a program or a file as words.

    Example:
        >>> tidied("order.half_life"), tidied("p99_wait")
        ('order half life', '99th-percentile wait')
    """
    return " ".join(_WORDS.get(word, word) for word in re.split(r"[_.]+", name) if word) or name


def _as_name(meaning: str) -> str:
    """The start of a declared meaning, if that is short enough to stand on an axis."""
    text = re.sub(r"^(the|an?) ", "", re.split(r"[:;,]|\.(?: |$)", meaning)[0].strip(), flags=re.IGNORECASE)
    return (
        text if len(text) <= _LONGEST_MEANING and not re.match(r"(?i)(how|whether|if|which|when)\b|.*`", text) else ""
    )


def metric_words(metric: Metric) -> str:
    """A metric as a sentence calls it. A user's goes by its docstring, if that begins with a short phrase.

    Example:
        >>> metric_words(Metric("max_wait_tiny", "s", "", size_class="tiny"))
        'maximum wait of tiny jobs'
    """
    name = metric.name
    if metric.is_custom or (name not in OF_ALL_KINDS and not metric.size_class):
        return _as_name(metric.formula) or tidied(name)
    for suffix in () if name in _METRICS else (*SIZE_CLASSES, "on_demand"):
        if name.endswith(f"_{suffix}"):
            whole, jobs = name.removesuffix(f"_{suffix}"), f"{suffix.replace('_', '-')} jobs"
            return jobs if whole == "jobs" else f"{_METRICS.get(whole) or tidied(whole)} of {jobs}"
    return _METRICS.get(name) or tidied(name)


def metric_name(metric: Metric) -> Named:
    """For a cell of a table."""
    return Named(metric.name, metric_words(metric))


def metric_heading(metric: Metric) -> Named:
    return Named(metric.name, capital(metric_words(metric)))


def key_words(key: str, meaning: str = "") -> str:
    """A key of the search space as a sentence calls it, by its declared `meaning` if that is short.

    Example:
        >>> key_words("machine.nodes.gpu.count"), key_words("order.tau", "The half-life of usage.")
        ('GPU nodes', 'half-life of usage')
    """
    if words := _as_name(meaning) or _KEYS.get(key):
        return words
    found = ((re.fullmatch(pattern, key), words) for pattern, words in _KEY_PATTERNS.items())
    return tidied(next((match.expand(words) for match, words in found if match), key))


def value_words(value: Any) -> str:
    return f"{value:,.4g}" if isinstance(value, float) and abs(value) < 1e4 else str(value)


def point_words(point: Mapping[str, Any]) -> str:
    """Values of a study's axes, such as "load 0.7, machine size 128"."""
    named = (f"{key_words(key).removeprefix('offered ')} {value_words(value)}" for key, value in point.items())
    return ", ".join(named) or "own load"


def heading_words(text: str) -> str:
    """A heading as it is printed. Unless it says how it is shown, the names of metrics in it become words."""
    if isinstance(text, Named):
        return text.shown

    def words(name: re.Match[str]) -> str:
        return metric_words(OF_ALL_KINDS[name[0]]) if name[0] in OF_ALL_KINDS else tidied(name[0])

    return capital(re.sub(r"\b[a-z0-9]+(?:_[a-z0-9]+)+\b|\butilization\b", words, text))
