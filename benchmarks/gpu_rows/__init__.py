"""The measurements of benchmarks/gpu.py. Each is a function that takes a Setup and yields rows.

They import torch and Ray only when they run, so that a measurement's time is its own.
"""
