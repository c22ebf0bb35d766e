"""Cooling: heat builds up with use, and a machine that is too hot throttles its jobs until it has cooled."""

import math

from schedlab import Duration, Job, World, effect


@effect(metrics={"throttled_time": {"pooling": "sum", "unit": "s", "meaning": "How long jobs were throttled."}})
class Cooling:
    """Full power warms the machine from 20 °C by `rise`. At `limit`, jobs slow to `rate` until it is 2 °C cooler."""

    def __init__(self, limit: float = 35.0, rise: float = 20.0, lag: Duration = 3600, rate: float = 0.6) -> None:
        self.limit, self.rise, self.lag, self.rate = limit, rise, lag, rate
        self.heat = self.target = 20.0
        self.since, self.is_hot, self.throttled_time = 0.0, False, 0.0

    def update(self, world: World, switches: bool) -> None:
        """Bring the temperature up to now, and set a timer for when it will next cross a threshold."""
        self.heat += (self.target - self.heat) * -math.expm1((self.since - world.now) / self.lag)
        self.throttled_time += self.is_hot * max(0.0, world.now - max(self.since, world.measured_from))
        self.since, self.is_hot = world.now, self.is_hot != switches
        rate, threshold = (self.rate, self.limit - 2) if self.is_hot else (1.0, self.limit)
        self.target = 20 + self.rise * rate * world.busy / world.machine_size
        for job in world.running():
            world.set_rate(job, rate)
        crosses = self.target < threshold if self.is_hot else self.target > threshold
        ratio = max(1.0, (self.heat - self.target) / (threshold - self.target)) if crosses else math.inf
        world.set_timer(world.now + self.lag * math.log(ratio))

    def on_start(self, job: Job, world: World) -> None:
        self.update(world, False)

    def on_timer(self, tag: int, world: World) -> None:
        self.update(world, True)

    on_end = on_interrupt = on_resize = on_start
