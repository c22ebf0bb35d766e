"""The searches of a what-if study: how much more demand a site can take, and what it should buy."""
