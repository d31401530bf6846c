"""ONNX models, instrumented graphs and early layers, on two pretrained ResNets."""
