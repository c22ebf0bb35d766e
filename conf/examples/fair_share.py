"""Fair share: the user who has used the least goes first, and past usage fades with a half-life."""

import math
from collections import defaultdict

from schedlab import Duration, Job, order


@order(changes_with_time=False)
class FairShare:
    """The user with the least decayed usage first."""

    def __init__(self, half_life: Duration = 7 * 24 * 3600) -> None:
        self.half_life = half_life
        # Everyone's usage fades alike, so fading never changes the order. It is enough to keep the logarithm of the
        # usage as of time 0, and the queue then needs sorting only when a job has ended.
        self.level = defaultdict(lambda: -math.inf)

    def on_end(self, job: Job) -> None:
        age = job.now / self.half_life
        usage = 2.0 ** (self.level[job.user] - age) + job.size * job.runtime
        self.level[job.user] = math.log2(usage) + age

    def __call__(self, job: Job) -> float:
        return self.level[job.user]
