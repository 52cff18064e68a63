"""Find out why someone's Keras model does not learn.

A `Setup` is a model, its data and its training as plain values (`setups`). The `laboratory` trains a copy on
any setup, and scores it by one `yardstick`. Each of the `faults` looks for a symptom (`pairing`, `scaling`,
`symptoms`, `rates`, `generalising`) and offers a change to the setup. The `investigation` keeps the changes
that help, as `causes`; where none does, `dead_ends` asks whether there is anything to learn.
"""

from keras_dnn.diagnosis.results import Cause, Diagnosis
from keras_dnn.diagnosis.search import diagnose

__all__ = ["Cause", "Diagnosis", "diagnose"]
