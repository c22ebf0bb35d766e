"""Descriptions of networks and of where jobs lie on them, which replays and the flit-level model share."""
