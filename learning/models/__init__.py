"""Policies as files: ours, ONNX and TensorFlow 1."""
