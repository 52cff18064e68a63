"""The network in Keras. This is the only package that imports TensorFlow."""
