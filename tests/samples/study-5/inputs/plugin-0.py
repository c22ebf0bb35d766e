from policies import order


@order(compiled=False, changes_with_time=False)
def weighed(job, a=0.0):
    from sample_model import weight

    return weight() * job.estimate + a * job.size
