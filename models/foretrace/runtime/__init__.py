"""ONNX Runtime sessions, JIT compilation and subprocess workers."""
