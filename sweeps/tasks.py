from sweeps.evaluation.tasks import Evaluator, Outcome, Task

__all__ = ["Evaluator", "Outcome", "Task"]
