"""Benchmarks. Run one as `python -m benchmarks.NAME`; it prints a Markdown table."""

import os

# One thread for fieldfix and its peers alike. This must precede NumPy's import.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
