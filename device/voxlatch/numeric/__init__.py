"""Floating-point and fixed-point kernels, and quantized arrays."""
