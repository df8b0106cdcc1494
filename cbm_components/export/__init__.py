"""A trained bundle as files to share: a zip with its checksum, TorchScript and ONNX."""
