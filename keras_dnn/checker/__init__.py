"""Find out why someone's NumPy code is wrong.

`api` runs a check in a `child` process, on the copies in a `workspace`, and `verdict` is what comes back.
There are two ways to check:

- The course's functions and `trace` are compared tensor by tensor. `statements` and `importer` load them,
  `learner` calls them, `recognition` works out their `design`, and `examination` joins the steps.
- Any other code is judged by `watching` it train.

Both name a cause in the same way: `suspects` looks for the `mistakes` whose `replay` gives the same numbers.
"""
