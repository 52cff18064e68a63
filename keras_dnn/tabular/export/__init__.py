"""Record a model as a graph, and write it as a .keras file, as ONNX or as a SavedModel."""
