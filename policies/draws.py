from policies.common.draws import AGENT_DRAWS, MCTS_DRAWS, WINDOW_DRAWS  # noqa: F401
