"""Our L-layer network in Keras: its model, loss and optimizer, its trace, and its training engine.

A module that needs TensorFlow writes `from keras_dnn.network.backend import keras, tf`, so it starts quietly.
"""
