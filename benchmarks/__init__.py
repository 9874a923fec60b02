"""Benchmarks. Run each from the checkout's root, as `python -m benchmarks.NAME`."""

import os

# CPU time is what is reported, and idle BLAS threads would inflate it.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
