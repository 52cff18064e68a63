"""Keras' conventions and quirks, so that a Keras script runs unchanged and gives the same numbers.

None of this is needed to understand how a framework works.
"""
