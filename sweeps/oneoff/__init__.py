"""Single replays that a command line describes, outside any study."""
