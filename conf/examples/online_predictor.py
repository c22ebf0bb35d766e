"""An online predictor: a scikit-learn model learns run times from the jobs that have ended."""

from collections import defaultdict

import numpy as np
from sklearn.linear_model import Ridge

from schedlab import Job, Jobs, estimate


@estimate(batch=True)
class OnlineRidge:
    """Ridge regression on the logarithms of the limit, the size, and the user's last two run times."""

    def __init__(self, refit_after: int = 200, alpha: float = 1.0) -> None:
        self.refit_after, self.model = refit_after, Ridge(alpha=alpha)
        self.last_two = defaultdict(lambda: (60.0, 60.0))
        self.features, self.inputs, self.targets = {}, [], []

    def __call__(self, jobs: Jobs) -> np.ndarray:
        features = np.log(np.column_stack([jobs.limit, jobs.size, [self.last_two[user] for user in jobs.user]]))
        self.features.update(zip(jobs.number, features, strict=True))  # as they were known on arrival
        if len(self.targets) < self.refit_after:
            return jobs.limit
        return np.minimum(np.exp(self.model.predict(features)), jobs.limit)

    def on_end(self, job: Job) -> None:
        runtime = max(job.runtime, 1.0)
        self.last_two[job.user] = (runtime, self.last_two[job.user][0])
        if job.number in self.features:  # with `batch_every`, a job can end before it has been estimated
            self.inputs.append(self.features.pop(job.number))
            self.targets.append(np.log(runtime))
            if len(self.targets) % self.refit_after == 0:
                self.model.fit(self.inputs[-5000:], self.targets[-5000:])
