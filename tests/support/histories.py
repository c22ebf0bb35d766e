"""Logs with the habits and the ties that resampling must keep."""

import dataclasses

import numpy as np

from sim_engine import Workload, read_machine
from sim_engine.base.units import DAY, HOUR
from sim_engine.workloads.columns import set_columns


def with_columns(log, **columns):
    return dataclasses.replace(log, jobs=set_columns(log.jobs, columns))


def office(seed=0, weeks=8.5, users=40, sessions=900):
    """Sessions of five jobs, ten minutes apart, on weekdays from 9 o'clock. A few users do most of the work."""
    random = np.random.default_rng(seed)
    days = np.array([day for day in range(int(7 * weeks)) if day % 7 < 5])
    slots = np.unique(np.column_stack([random.choice(days, sessions), random.zipf(1.4, sessions) % users]), axis=0)
    begin = slots[:, 0] * DAY + 9 * HOUR + random.integers(0, 6 * HOUR, len(slots))
    user = np.repeat(slots[:, 1], 5)
    return Workload.from_arrays(
        submit=(begin[:, None] + 600 * np.arange(5)).ravel(),
        runtime=random.integers(60, 4 * HOUR, len(user)),
        size=2 ** (user % 5),
        user=user,
        machine_size=64,
    )


def pipelines(seed=0):
    """Each session is a job, an array of three that waits for it, and a job that waits for the array, with holds."""
    log = office(seed, sessions=150)
    user, submit = log.jobs["user"].to_numpy(), log.submit
    order = np.lexsort((submit, user))
    session, step = np.empty((2, len(log)), int)
    session[order], step[order] = np.divmod(np.arange(len(log)), 5)
    head, array = 10 * session + 1, 10 * session + 2
    is_task = (step > 0) & (step < 4)
    log = with_columns(
        log,
        job_id=np.where(is_task, [f"{a}_{s}" for a, s in zip(array, step, strict=True)], (head + step).astype(str)),
        array=np.where(is_task, array, -1),
        depends_on=np.where(is_task, head.astype(str), np.where(step == 4, array.astype(str), "")),
        eligible=submit + np.where(step == 0, session % 3 * 1000, 0),
        user_name=np.array([f"u{number}" for number in user]),
        account=np.array(["even", "odd"])[user % 2],
        session=session,
        step=step,
    )
    return log.on(read_machine({"dependencies": True}))
