"""The three parts of a kind of study."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from sweeps.study.plan import Plan
from sweeps.study.schema import Study

if TYPE_CHECKING:
    from sweeps.report.reporter import Reporter


class Kind(NamedTuple):
    study: type[Study]
    plan: type[Plan]
    reporter: "Callable[[], type[Reporter]]"  # imports it on demand, so that workers never load Matplotlib
