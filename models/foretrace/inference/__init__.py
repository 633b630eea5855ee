"""Inference: encode prefixes, run the ONNX graphs, decode suffixes and build predictions."""
