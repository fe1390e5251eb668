"""The semantics of a plan: order, retry, fallback, undo and confidence.

An `Execution` has no I/O, clock, randomness or threads. It submits requests to a `Host`, and each
result advances it as far as possible. Its state is a function of the results and their order, so
a run resumes by replaying the recorded results into a new `Execution`.
"""
