"""Turning users' functions and classes, compiled or not, into stages that the engine can call.

- `function.UserCode` is the code as it was declared: its name, its parameters and its methods.
- `scope.Scope` is that code in one replay, with its state and the columns that it reads. Each role has a subclass,
  which names the templates that call the code when it is compiled, and the kernels that call it as Python.
- `compiling.Compilation` fills those templates in, once for each set of types.
- `job_facts.Sight` says what a method may see of a job, and `columns` which columns of a log that allows.
- `probes.Probe` is code that only looks, and gives a number: an agent's feature or reward.
"""
