"""Find out why someone's NumPy code is wrong.

`examination` runs these stages in order:

1. `running` runs the file, in a child process (`isolation`) and on copies of its files (`workspace`).
2. `steps` gets a training step out of it: from its own loop, from the course's functions, or from `trace`.
   `attempts` repeats the run where data must be made up, and `blame` says whose fault a crash is.
3. `judge` compares that step with finite differences (`gradient_check`, `slopes`).
4. `causes` names what is wrong, by a `search` for the `mistakes` whose `replay` gives the same numbers.

The result is a `verdict`. `api` is the entry point, and `grading` checks a folder of submissions.
"""
