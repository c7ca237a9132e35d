"""Where torch models run."""

import os


def best_device() -> str:
    """The device named by BIASLENS_DEVICE, else CUDA or MPS when present, else the CPU."""
    import torch

    if chosen := os.environ.get("BIASLENS_DEVICE"):
        return chosen
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"
