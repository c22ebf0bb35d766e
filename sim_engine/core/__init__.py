"""The event loop, its state, and the services that stages call."""
