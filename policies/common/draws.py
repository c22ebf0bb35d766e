"""Where each kind of stage begins to draw in the policy's random stream, so that no two share a draw.

The places below these belong to jobs, as `job.random`. Moving one changes the results of every seed.
"""

ORACLE_DRAWS = 1 << 39
AGENT_DRAWS = 1 << 40
WINDOW_DRAWS = 1 << 48
MCTS_DRAWS = 1 << 61  # those that choose an action without a search
