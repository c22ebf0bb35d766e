"""The parameters that the searches share. Those that cost memory or time have an upper bound."""

import math

from policies.parameters import Parameter


def window_length(most: int) -> Parameter:
    return Parameter("window", "int", 20, 1, most, meaning="How many jobs from the front of the queue are searched.")


def patience(default: float = math.inf) -> Parameter:
    meaning = "How often a job may be passed over before it is [forced](../windows.md#a-pass)."
    return Parameter("patience", "float", default, minimum=0, meaning=meaning, endless=True)


def effort(population: int, generations: int) -> tuple[Parameter, Parameter]:
    return (
        Parameter("population", "int", population, 4, 500, meaning="The members of each generation."),
        Parameter("generations", "int", generations, 0, 5000, meaning="How many are bred after the first."),
    )


def chance(name: str, default: float, of: str) -> Parameter:
    return Parameter(name, "float", default, 0, 1, meaning=f"The chance {of}.")
