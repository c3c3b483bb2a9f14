"""Training data on the device: seeded batches, and a pool of samples that workers refill."""

import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from queue import Queue
from typing import Any, Self

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from archivetool.inference.device import copy_to_device
from archivetool.training.plan import TrainingPlan

BatchFunction = Callable[[np.random.Generator], Sequence[np.ndarray] | Sequence[Tensor]]
"""Returns the network's input, then the remaining arguments of the loss."""
SampleFunction = Callable[[np.random.Generator], Sequence[np.ndarray]]
"""Returns one sample, as arrays whose shapes and types are the same in every call."""

MAX_PENDING_SAMPLES = 256


class _SeededDataset(Dataset):
    """Item `index` depends only on `seeds` and `index`, whichever process generates it."""

    def __init__(self, generate: Callable[[np.random.Generator], Any], *seeds: int) -> None:
        self.generate, self.seeds = generate, seeds

    def __getitem__(self, index: int) -> Any:
        return self.generate(np.random.default_rng([*self.seeds, index]))


def _limit_threads(_worker_index: int) -> None:
    cv2.setNumThreads(0)
    threadpool_limits(1)


def _iterate_in_workers(dataset: Dataset, indices: range, worker_count: int) -> Iterator[Any]:
    """Yield the items at `indices` in order. Forked workers share `dataset` without a copy."""
    yield from DataLoader(
        dataset,
        batch_size=None,
        sampler=indices,
        num_workers=worker_count,
        collate_fn=tuple,  # arrays travel through pipes; tensors would need a large /dev/shm
        worker_init_fn=_limit_threads,
        multiprocessing_context="fork",
        prefetch_factor=4,
        generator=torch.Generator(),
    )


def iterate_batches(
    make_batch: BatchFunction, plan: TrainingPlan, first_step: int
) -> Generator[list[Tensor], None, None]:
    """Yield the batch of each step from `first_step`, on the device of `plan`.

    A `make_batch` that returns arrays runs in the plan's worker processes. One that returns
    tensors runs in this process. Torch's global generators are seeded for each step.
    """
    device, dataset = plan.torch_device, _SeededDataset(make_batch, plan.seed)
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()
        generators.append(torch.cuda.default_generators[device.index])
    worker_batches = None
    for step in range(first_step, plan.steps):
        for generator in generators:
            generator.manual_seed(hash((plan.seed, step)) % 2**63)
        batch = next(worker_batches) if worker_batches else dataset[step]
        if step == first_step and plan.worker_count and not isinstance(batch[0], Tensor):
            remaining_steps = range(step + 1, plan.steps)
            worker_batches = _iterate_in_workers(dataset, remaining_steps, plan.worker_count)
        yield [copy_to_device(array, device) for array in batch]


class SamplePool:
    """A ring buffer of `capacity` samples on the device, for simulators slower than the network.

    Worker processes replace the oldest samples for as long as the pool is open, so a step never
    waits for the simulator, and the contents at a given step depend on timing. A plan without
    workers generates each batch's samples on request instead.
    """

    def __init__(self, make_sample: SampleFunction, capacity: int, plan: TrainingPlan) -> None:
        self.capacity, self.device = capacity, plan.torch_device
        self.generated_count = 0
        self._buffers: list[Tensor] = []
        self._dataset = _SeededDataset(make_sample, plan.seed, 1)
        self._pending: Queue[Sequence[np.ndarray] | Exception] = Queue(MAX_PENDING_SAMPLES)
        self._closed = threading.Event()
        self._receiver = None
        if plan.worker_count:
            samples = _iterate_in_workers(self._dataset, range(sys.maxsize), plan.worker_count)
            self._pending.put(next(samples))  # forks the workers from this thread
            self._receiver = threading.Thread(target=self._receive, args=(samples,), daemon=True)
            self._receiver.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return min(self.generated_count, self.capacity)

    def sample(self, batch_size: int) -> tuple[Tensor, ...]:
        """Return `batch_size` samples, with one stacked tensor for each array of a sample."""
        if not self._receiver:
            indices = torch.randint(2**62, (batch_size,)).tolist()
            return tuple(self._stack([self._dataset[index] for index in indices]))
        self.fill(batch_size)
        rows = torch.randint(len(self), (batch_size,), device=self.device)
        return tuple(buffer[rows] for buffer in self._buffers)

    def fill(self, min_count: int) -> None:
        """Store the samples that the workers have finished, waiting until there are `min_count`."""
        min_count = min(min_count, self.capacity)
        final_count = self.generated_count + self._pending.qsize()
        while self._receiver and (len(self) < min_count or self.generated_count < final_count):
            start = self.generated_count % self.capacity
            count = min(max(self._pending.qsize(), 1), self.capacity - start)
            tensors = self._stack([self._take_pending() for _ in range(count)])
            self._buffers = self._buffers or [
                tensor.new_empty((self.capacity, *tensor.shape[1:])) for tensor in tensors
            ]
            for buffer, tensor in zip(self._buffers, tensors, strict=True):
                buffer[start : start + count] = tensor
            self.generated_count += count

    def close(self) -> None:
        """Stop the workers."""
        self._closed.set()
        while self._receiver and self._receiver.is_alive():
            while not self._pending.empty():
                self._pending.get()
            self._receiver.join(0.05)

    def _receive(self, samples: Iterator[Sequence[np.ndarray]]) -> None:
        try:
            for sample in samples:
                if self._closed.is_set():
                    return
                self._pending.put(sample)
        except Exception as error:
            self._pending.put(error)

    def _take_pending(self) -> Sequence[np.ndarray]:
        if isinstance(sample := self._pending.get(), Exception):
            raise sample
        return sample

    def _stack(self, samples: Sequence[Sequence[np.ndarray]]) -> list[Tensor]:
        columns = (torch.from_numpy(np.stack(arrays)) for arrays in zip(*samples, strict=True))
        return [copy_to_device(column, self.device) for column in columns]
