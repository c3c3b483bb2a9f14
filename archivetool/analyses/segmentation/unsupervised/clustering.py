"""Kanezaki's clustering: a network is fitted to the image itself to agree with its superpixels."""

import numpy as np
import torch
from skimage.segmentation import slic
from torch import nn
from torch.nn.functional import cross_entropy

CLUSTER_COUNT = 32
MAX_STEPS = 15
"""The step count of the paper's character experiment. Clusters merge during training."""
MIN_CLUSTER_COUNT = 8
COMPACTNESS = 0.1


class Clustering:
    """Pixel clusters fitted to `images`, shaped (count, height, width, planes) with unit range."""

    def __init__(self, images: np.ndarray, superpixel_px: float, device: torch.device) -> None:
        self._device = device
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self._network = _build_network(images.shape[-1]).to(device)
        superpixels = torch.from_numpy(_compute_superpixels(images, superpixel_px)).to(device)
        inputs, size = self._convert_to_tensor(images), (int(superpixels.max()) + 1) * CLUSTER_COUNT
        optimizer = torch.optim.SGD(self._network.parameters(), 0.1, momentum=0.9)
        for step in range(MAX_STEPS + 1):
            responses = self._network(inputs).permute(0, 2, 3, 1).reshape(-1, CLUSTER_COUNT)
            labels = responses.argmax(1)  # equation 2
            if step == MAX_STEPS or len(labels.unique()) <= MIN_CLUSTER_COUNT:
                break
            votes = torch.bincount(superpixels * CLUSTER_COUNT + labels, minlength=size)
            majority_labels = votes.view(-1, CLUSTER_COUNT).argmax(1)[superpixels]
            optimizer.zero_grad()
            cross_entropy(responses, majority_labels).backward()
            optimizer.step()
        self._network.eval()
        self.labels = labels.view(images.shape[:3]).cpu().numpy()

    @torch.inference_mode()
    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Return the cluster index of each pixel of `image`."""
        responses = self._network(self._convert_to_tensor(image[None]))[0]
        return responses.permute(1, 2, 0).cpu().numpy().argmax(-1)

    def compute_cluster_means(self, plane: np.ndarray) -> np.ndarray:
        """Return each cluster's mean of `plane`, which is shaped like `labels`; 0 if it is
        empty."""
        labels = self.labels.ravel()
        sizes = np.bincount(labels, minlength=CLUSTER_COUNT).clip(1)
        return (np.bincount(labels, plane.ravel(), CLUSTER_COUNT) / sizes).astype(np.float32)

    def _convert_to_tensor(self, images: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(images.astype(np.float32)).permute(0, 3, 1, 2).to(self._device)


def _build_network(planes: int) -> nn.Module:
    """Return the clustering network. Its last batch norm stops one cluster from absorbing the rest,
    and a momentum of 1 normalises other images with the fitted statistics."""
    return nn.Sequential(
        nn.Conv2d(planes, CLUSTER_COUNT, 3, padding=1, padding_mode="replicate"),
        nn.ReLU(inplace=True),
        nn.BatchNorm2d(CLUSTER_COUNT, momentum=1),
        nn.Conv2d(CLUSTER_COUNT, CLUSTER_COUNT, 1),
        nn.BatchNorm2d(CLUSTER_COUNT, momentum=1),
    )


def _compute_superpixels(images: np.ndarray, side_px: float) -> np.ndarray:
    stacked = np.concatenate(images)
    count = max(int(stacked.shape[0] * stacked.shape[1] / side_px**2), 1)
    return slic(
        stacked, count, COMPACTNESS, max_num_iter=4, convert2lab=False, enforce_connectivity=False
    ).ravel()
