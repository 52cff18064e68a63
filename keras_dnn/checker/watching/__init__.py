"""Check code in any style, by watching a few steps of its own training.

`hooks` rewrites the code so that it reports its arithmetic. `scout` finds the parameters in those reports,
and `recorder` records steps. `rehearsal` runs the file, from an entry that `drivers` chooses and on data from
`made_up` where its own is missing. `slopes` compares the steps with finite differences of the loss,
`reconstruction` recovers the network to name the mistake, and `observation` joins these into a verdict.
`attempts` tries entries and guesses until there is one, and asks `crashes` whether a crash is the learner's.
"""
