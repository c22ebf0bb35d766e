"""The parameters that the searches share. Those that cost memory or time have an upper bound."""

from typing import Annotated

from pydantic import Field

from policies.parameters import NumberOrInf
from policies.windows.window import MAX_SUBSET
from sim_engine.base.documents import Number, Whole

WindowLength = Annotated[Whole, Field(ge=1), "How many jobs from the front of the queue are searched."]
SubsetWindowLength = Annotated[WindowLength, Field(le=MAX_SUBSET)]
Patience = Annotated[
    NumberOrInf,
    Field(ge=0),
    "How often a job may be passed over before it is [forced](../models/windows.md#a-scheduling-pass).",
]
Population = Annotated[Whole, Field(ge=4, le=500), "The number of members in each generation."]
Generations = Annotated[Whole, Field(ge=0, le=5000), "How many generations are bred after the first."]
Factor = Annotated[Number, Field(ge=0, le=1e6)]
