"""The Python API. PyTorch is loaded only once the settings and the data have been accepted."""
