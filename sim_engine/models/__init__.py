"""Models that do not run on the event loop of a replay: networks, Petri nets, speedup and fault detection."""
