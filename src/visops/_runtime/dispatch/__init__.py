"""From a call to a back end: registration, plans, derivatives, batching and ONNX."""
