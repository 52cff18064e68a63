"""Other people's Keras models: load them safely, describe, clone and record them, and check their parity."""
