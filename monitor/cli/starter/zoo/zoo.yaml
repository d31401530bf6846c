# The zoo: the models that the daemon may choose from. Replace these two with your own.
# They were trained on Fashion-MNIST (Zalando, MIT licence), as it is and darkened.

defaults:
  factory: monitor.demo.nets:build # module:function; the module may also lie beside this file
  args: {classes: 10}
  input_shape: [1, 28, 28]
  preprocess: {resize: [28, 28], mean: [0.29], std: [0.35]} # for images and uint8 tensors

models:
  day:
    weights: day.safetensors # or a state dict saved by torch
    accuracy: 0.856 # optional: on its own validation data
  night:
    weights: night.safetensors
    accuracy: 0.856
  # served:
  #   exported: model.onnx # or a .pt2 program, in place of factory and weights
