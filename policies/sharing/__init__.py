"""Policies that change what running jobs hold: pairs on the same processors, and malleable jobs."""

from policies.sharing import coschedule, malleable
