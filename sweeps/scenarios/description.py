"""A scenario in a few words, for a reader who lacks its file."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from sim_engine.machine.node_types import host_numbers
from sweeps.questions.words import duration_words, listed
from sweeps.scenarios.change import Change
from sweeps.scenarios.demand import describe_demand
from sweeps.scenarios.idle import key_words
from sweeps.scenarios.nodes import AddedNodes
from sweeps.scenarios.words import as_text

_MOST_PARTS = 8


def describe(change: Change, user_names: bool = False, unit: str = "node") -> str:
    """What a scenario changes.

    Args:
        change: The scenario.
        user_names: Whether to name users and accounts.
        unit: What `add_nodes` and `remove_nodes` count. It is "processor" on a machine without nodes.

    Example:
        >>> keys = {"add_nodes": {"like": "gpu01", "count": 4}, "partitions": {"gpu": {"MaxTime": "1-0"}}}
        >>> describe(Change.model_validate(keys))
        '4 more nodes like gpu01; MaxTime of the partition gpu at 1-0'
    """
    parts = [*_parts(change, user_names, unit), *describe_demand(change.demand, user_names)]
    more = [f"and {len(parts) - _MOST_PARTS:,} more changes"] if len(parts) > _MOST_PARTS + 1 else parts[_MOST_PARTS:]
    text = "; ".join([*parts[:_MOST_PARTS], *more]) or "no change"
    return text if text.isprintable() else repr(text)[1:-1]


def _parts(change: Change, user_names: bool, unit: str) -> Iterator[str]:
    if change.files:
        yield f"the settings of {listed([Path(name).name for name in change.files])}"
    yield from (_added(added, unit) for added in change.add_nodes)
    for removed in change.remove_nodes:
        like = f" like {removed.like}" if removed.like else ""
        if removed.hosts or not removed.count:
            yield f"without {removed.hosts or f'the nodes{like}'}"
        else:
            yield f"{removed.count:,} {unit}{'' if removed.count == 1 else 's'}{like} fewer"
    for name, others in change.merge.items():
        yield f"{listed([own for own in others if own != name])} merged into {name}"
    for word, text in change.slurm.items():
        items = text.items() if isinstance(text, Mapping) else [("", text)]
        yield from (_setting(f"{item} in {word}" if item else word, own) for item, own in items)
    for key in ("partitions", "qos", "accounts", "users"):
        for name, words in getattr(change, key).items():
            for word, text in words.items():
                is_shown = user_names and key in ("accounts", "users")
                if word.lower() != "account":
                    yield _setting(f"{word} of {name}" if is_shown else key_words((key, name, word)), text)
    for period in (*change.maintenance, *change.reservations.values()):
        kind = "maintenance" if period in change.maintenance else "a reservation"
        every = f" every {duration_words(period.every)}" if period.every else ""
        yield f"{kind} of {duration_words(period.duration)}{every}"
    if rule := change.preemptible:
        yield f"a preemptible QOS for some {rule.words(user_names)}"
    for move in change.move:
        to = listed([text or f"any {key.replace('gpu_', 'GPU ')}" for key, text in move.to if text is not None])
        is_all = not (move.users or move.max_size or move.max_time) and move.share == 1
        yield f"{'' if is_all else 'some '}{move.words(user_names)} move to {to}"
    yield from [f"the policy {change.policy}"] if change.policy else ()
    for key, value in change.set.items():
        is_private = not user_names and (
            key.lower() == "machine" or key.lower().startswith(("machine.acc", "machine.res"))
        )
        yield (
            f"a change to the machine's {key.lower().split('.')[:2][-1]}"
            if is_private
            else _setting(key, as_text(value))
        )


def _setting(name: str, text: str) -> str:
    return f"no {name}" if text.lower() in ("", "-1", "unlimited", "infinite") else f"{name} at {text[:100]}"


def _added(added: AddedNodes, unit: str) -> str:
    count = added.count or len(host_numbers(added.hosts))
    if unit != "node":
        return f"{count * (added.cores or 1):,} more {unit}s"
    traits = [f"{added.cores:,} cores"] if added.cores else []
    if added.gpus or added.gpu_type:
        traits.append(" ".join(filter(None, [f"{added.gpus:g}" if added.gpus else "", added.gpu_type, "GPUs"])))
    traits += [f"{added.speed:g} times the speed"] if added.speed else []
    parts = [f"{count:,} more node{'' if count == 1 else 's'}", *([f"like {added.like}"] if added.like else [])]
    parts += [f"with {listed(traits)}"] if traits else []
    return " ".join([*parts, *([f"in {listed(added.partitions)}"] if added.partitions else [])])
