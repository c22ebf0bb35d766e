"""An experiment platform for HPC scheduling. This package only re-exports the public names of the others.

Example:
    >>> import schedlab
    >>> workload = schedlab.generate_workload(jobs=500)
    >>> schedlab.simulate(workload, schedlab.make("easy")).metrics["jobs"]
    500
"""

from typing import TYPE_CHECKING

import policies
import sim_engine
from orchestrator.api.front import open_study as open_study
from orchestrator.api.front import sweep as sweep
from orchestrator.api.study import StudyResult as StudyResult
from policies import *  # noqa: F403
from sweeps.sites.site import read_site as read_site
from sweeps.when.question import when as when
from sweeps.why.asking import why as why

if TYPE_CHECKING:
    from sim_engine import *  # noqa: F403
else:  # the engine's names are imported on first use
    __all__ = sorted(
        [*policies.__all__, *sim_engine.__all__, "StudyResult", "open_study", "read_site", "sweep", "when", "why"]
    )
    __getattr__, __dir__ = sim_engine.__getattr__, __all__.copy
