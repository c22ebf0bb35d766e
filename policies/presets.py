"""Names for combinations of stages."""

import math
from collections.abc import Mapping
from typing import Any

from policies.registry import PRESETS, Preset, register
from sim_engine.programs.declarations import declares, declaring_file


@declares
def preset(name: str, settings: Mapping[str, Any], summary: str = "") -> None:
    """Give a policy a name, which `make`, `--policy` and studies then accept.

    Args:
        name: The name, in lower-case letters, digits, `_`, `+` and `-`.
        settings: Changes to the policy `easy`, as `make` takes them.
        summary: A line for `schedlab list`.

    Example:
        >>> import schedlab
        >>> schedlab.preset("deep-sjf", {"order": "sjf", "backfill.depth": 4})
        >>> schedlab.make("deep-sjf").settings["backfill.depth"]
        4
    """
    register(PRESETS, Preset(name, summary, dict(settings), declaring_file()))


preset("fcfs", {"backfill": "none"}, "First come, first served, with no backfilling.")
preset("first-fit", {"backfill": "first-fit"}, "Start every job that fits, oldest first; reserve nothing.")
preset("easy", {}, "First come, first served, with EASY backfilling.")
preset("conservative", {"backfill": "conservative"}, "Every job keeps the reservation it gets on arrival, or better.")
preset("replan", {"backfill": "replan"}, "Plan the whole queue afresh at every pass.")
preset("sjf", {"order": "sjf"}, "Shortest estimate first, with EASY backfilling.")
preset("wfp", {"order": "wfp3"}, "The WFP3 order with EASY backfilling.")
preset("f1", {"order": "f1"}, "The F1 order with EASY backfilling.")
preset(
    "deadline",
    {"order": "deadline", "backfill": "deadline"},
    "Earliest virtual deadline first: jobs that are likely to be short overtake, but only by a bounded time.",
)
preset("easy-sjbf", {"backfill.order": "sjf"}, "EASY that backfills the shortest estimate first.")
preset(
    "easy++",
    {"backfill.order": "sjf", "estimate": "last-two", "correct": "stepwise", "correct.reschedule": False},
    "easy-sjbf on the mean of each user's last two run times, corrected in steps.",
)
preset(
    "round-robin",
    {"order": "predicted", "backfill": "round-robin"},
    "Preferential round robin: the shortest predicted jobs for half of the time, and all jobs in turn for the rest.",
)
preset("random-agent", {"backfill": "random"}, "An agent that picks at random: what a trained one must beat.")
preset(
    "slurm",
    {"order": "multifactor", "backfill": "slurm"},
    "Slurm's multifactor priority and backfill scheduler, with Slurm's defaults.",
)
preset(
    "class-aware",
    {"order": "class-aware", "backfill": "preemptive"},
    "A head start per class of job; on-demand jobs go first and may preempt.",
)
preset(
    "fault-aware",
    {"place": "fault-aware", "migrate": "knapsack"},
    "EASY that keeps jobs off the nodes likely to fail, and moves them when an alarm comes.",
)
preset("io-aware", {"share": "adaptive"}, "EASY, with transfers admitted to the file system by the adaptive policy.")
preset("coschedule", {"backfill": "coschedule"}, "EASY; waiting jobs then join running ones that they slow little.")
preset(
    "malleable", {"resize": "malleable"}, "EASY; jobs shrink to admit the queue's head, and grow on idle processors."
)
preset("bbsched", {"backfill": "bbsched"}, "After BBSched: a Pareto choice over processors, pools and SSD, then EASY.")
preset("knapsack", {"backfill": "knapsack"}, "The subset of the first jobs that uses most of the machine, then EASY.")
preset("binpack", {"backfill": "binpack"}, "Of the first jobs, repeatedly the one that fits best, then EASY.")
preset("genetic", {"backfill": "genetic"}, "Evolve a plan for the first jobs that has low slowdown and no long wait.")
preset(
    "power-cap", {"backfill": "power-cap"}, "The subset of the first jobs that uses most of the machine within a cap."
)
preset("price-aware", {"backfill": "price-aware"}, "Low-power jobs first in expensive hours, and high-power otherwise.")
preset("dvfs", {"throttle": "dvfs", "throttle.frequency": 0.8}, "EASY at 80% of full frequency, or less under a cap.")
preset("mcts", {"backfill": "mcts"}, "Tree search over a portfolio of orders with EASY backfilling, after MARS.")
preset("predictive", {"backfill": "predictive"}, "Look ahead among forecast arrivals to choose the order for EASY.")
_AS_PUBLISHED = {"backfill": "mcts", "backfill.slowdown": 0, "backfill.starvation": math.inf}
preset(
    "mcts-cw",
    _AS_PUBLISHED | {"backfill.wait": 1, "backfill.started_only": True},
    "Tree search with MARS's reward for the wait of started jobs, and no guard against starvation.",
)
preset(
    "mcts-cu",
    _AS_PUBLISHED | {"backfill.utilization": 1},
    "Tree search with MARS's reward for utilisation, and no guard against starvation.",
)

preset("speculative", {"estimate": "speculative"}, "EASY on the time requests with the least expected cost.")
preset("easy-test-runs", {"test_runs": "short"}, "EASY with short test runs. It assumes that jobs can be restarted.")
_LIST_SCHEDULING = {"backfill": "first-fit"}
preset("rank", _LIST_SCHEDULING | {"order": "rank"}, "List scheduling by the longest path in a known graph.")
preset("expected-rank", _LIST_SCHEDULING | {"order": "expected-rank"}, "List scheduling by the expected longest path.")
preset("oracle-rank", _LIST_SCHEDULING | {"order": "oracle-rank"}, "As rank, but told the graph and the run times.")
preset("catbatch", {"order": "category", "backfill": "catbatch"}, "After CatBatch: one category of tasks at a time.")
preset(
    "moldable",
    _LIST_SCHEDULING | {"allocate": "general"},
    "After Perotin and Sun: size each ready task, then list-schedule.",
)
preset("lpa-list", _LIST_SCHEDULING | {"allocate": "lpa"}, "After LPA-List: sizes for tasks that may fail.")
preset("batch-list", {"backfill": "batch-list"}, "After Batch-List: new sizes for the tasks that keep failing.")
preset(
    "multi-resource",
    _LIST_SCHEDULING | {"allocate": "balanced"},
    "After Sun et al.: sizes that balance time and resources.",
)
preset(
    "multi-resource-graph",
    _LIST_SCHEDULING | {"allocate": "time-area"},
    "After Perotin, Sun and Raghavan: amounts of every resource for a known graph, then list-schedule.",
)
