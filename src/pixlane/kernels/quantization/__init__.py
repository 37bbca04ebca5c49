"""Conversions between floats and quantized integers: the Quantization kernel."""
