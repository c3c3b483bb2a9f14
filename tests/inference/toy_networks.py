"""Networks with injectable faults. An inference process imports this module to unpickle them."""

import os
import signal
import time

import torch
from torch import nn

RAISE, CRASH, STICKY_ERROR, SLEEP = -1.0, -2.0, -3.0, -4.0
"""An input filled with one of these values triggers that behaviour."""


class DoublingNetwork(nn.Module):
    """Outputs three channels: twice the input, the batch size, and the process id modulo 251."""

    def __init__(self, max_batch_size=1000):
        super().__init__()
        self.max_batch_size = max_batch_size

    def forward(self, batch):
        if len(batch) > self.max_batch_size:
            raise torch.OutOfMemoryError("CUDA out of memory")
        triggers = batch[:, 0, 0, 0].tolist()
        if RAISE in triggers:
            raise ValueError("invalid input\nwith a second line")
        if CRASH in triggers:
            os.kill(os.getpid(), signal.SIGKILL)
        if STICKY_ERROR in triggers:
            torch.cpu.synchronize = raise_cuda_error
            raise_cuda_error()
        if SLEEP in triggers:
            time.sleep(0.5)
        constants = [torch.full_like(batch, value) for value in (len(batch), os.getpid() % 251)]
        return torch.cat([2 * batch, *constants], dim=1)


def raise_cuda_error():
    raise RuntimeError("CUDA error: an illegal memory access was encountered")


def build_local_network():
    """Return a network of total stride 4, whose biases make any padding nonzero."""
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(1, 4, 4, 2, 1),
        nn.BatchNorm2d(4),
        nn.Conv2d(4, 4, 3, 2, 1),
        nn.Conv2d(4, 4, 3, padding=2, dilation=2),
        nn.Upsample(scale_factor=2),
        nn.Conv2d(4, 2, 5, padding=2),
    )


def scale_pixels(pixels, gains):
    return pixels[:, None] * gains[:, None, None, None]


def summarize_output(output, pixels, gains):
    return output[:, 0] > 100, output[:, 0].sum((1, 2)) / gains


def look_up_indices(output, _inputs, indices):
    """An index other than 0 fails a device-side assertion, which is a sticky CUDA error."""
    return output + output.new_zeros(1)[indices][:, None, None, None]


def select_first_input(inputs, *_):
    return inputs
