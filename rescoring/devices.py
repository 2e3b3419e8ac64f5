"""Where tensors are computed."""

import torch

from rescoring.errors import InputError


def checked_device(device: str) -> str:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError):
        raise InputError(f'the device "{device}" is not available; use cpu') from None
    return device
