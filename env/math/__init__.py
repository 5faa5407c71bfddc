"""Vectors and rotations: batched for NumPy, and on tuples and lanes for kernels."""
