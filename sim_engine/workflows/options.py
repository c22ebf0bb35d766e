"""How a workflow is submitted."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from sim_engine.base.documents import Seconds, Section, Whole
from sim_engine.base.errors import excerpt
from sim_engine.workflows.dynamic import Speedup

MAX_RUNS = 10_000


def _history(value: Any) -> Any:
    if isinstance(value, int) and not isinstance(value, bool) and 0 <= value <= MAX_RUNS:
        return value
    files = value if isinstance(value, list | tuple) else [value]
    if not files or not all(isinstance(name, str) or hasattr(name, "__fspath__") for name in files):
        raise ValueError(f"it is {excerpt(value)}; give a number of runs up to {MAX_RUNS:,}, or a list of files.")
    return tuple(map(str, files))


class Submission(Section):
    runs: Whole = Field(default=1, ge=1, le=MAX_RUNS)
    """How often the workflow is submitted. A dynamic one is drawn afresh for each run."""
    at: Seconds = 0
    """When the first run is submitted, counted from the log's first submit."""
    every: Seconds = 0
    """The time between runs."""
    seed: Whole = Field(default=0, ge=0)
    """The seed of the graphs and the failures, which are the same for every policy."""
    history: Annotated[int | tuple[str, ...], BeforeValidator(_history)] = 0
    """Earlier runs from which `expected-rank` learns: files in WfFormat, or how many runs to draw. With 0 it knows the
    workflow's true probabilities."""
    speedup: Speedup | None = None
    """Makes every task [moldable](../models/workflows.md#moldable-tasks), in place of the model's own `speedup`."""
    mtbf: Seconds | None = Field(default=None, gt=0)
    """A processor's mean time between [errors](../models/workflows.md#settings); without it, no attempt fails."""
