"""What every policy, effect and metric must satisfy. `schedlab check` applies it to a user's file.

`replays` has the checks that need only a `Case`, and the tests run them on the built-in policies too.
"""
