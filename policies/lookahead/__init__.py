"""Ways of choosing that try decisions out on the engine's look-ahead copy."""

from policies.lookahead import mcts, predictive
