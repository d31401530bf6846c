"""ONNX files on ONNX Runtime. Only `moments_output` can be imported without the extra."""
