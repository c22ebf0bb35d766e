from schedlab import feature

HOURS = {"day": 24}
DAY = 86_400.0


def share(part, rest):
    return part / (part + rest)


@feature
def of_free(job, cluster):
    return share(job.size, cluster.free)


@feature(compiled=False)
class TimeOfDay:
    def __init__(self):
        self.hours = HOURS["day"]

    def __call__(self, cluster):
        return int(cluster.now % DAY / DAY * self.hours) / self.hours
