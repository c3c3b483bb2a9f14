"""Radford and others' DCGAN, which the manuscript paper trains on unlabelled pages."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import softplus

from archivetool.analyses.segmentation.ink.stroke_estimation import estimate_stroke_statistics
from archivetool.errors import ArchiveToolError, UsageError
from archivetool.imaging.resample import choose_reduction
from archivetool.inference.predictor import load_weights
from archivetool.inference.weights import Weights
from archivetool.simulation.random_fields import choose_item
from archivetool.sources.images import open_image
from archivetool.training.labels import list_files
from archivetool.training.loop import TrainingPlan, train_network

MODEL = "dcgan"
LATENT_SIZE = 100
SIDE_PX = 64
BATCH_SIZE = 32
LEARNING_RATE = 4e-4
BETAS = (0.5, 0.999)
REAL_LABEL = 0.9
"""The smoothed label of real patches, which keeps the discriminator from saturating."""
SHARED_LATENT_VARIANCE = 0.8
"""The fraction of latent variance that the cells of one generated page have in common."""


class Dcgan(nn.Module):
    """The generator and the discriminator. One forward pass gives the losses of both."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [8 * width, 4 * width, 2 * width, width]
        # A stride of 4 changes nothing for one latent vector, and lets a grid of them make a page.
        self.generator = nn.Sequential(nn.ConvTranspose2d(LATENT_SIZE, widths[0], 4, 4, bias=False))
        for wide, narrow in zip(widths, [*widths[1:], 3], strict=True):
            upsampling = nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=narrow == 3)
            self.generator.extend([nn.BatchNorm2d(wide), nn.ReLU(), upsampling])
        self.generator.append(nn.Tanh())
        self.discriminator = nn.Sequential(nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2))
        for narrow in widths[:0:-1]:
            downsampling = nn.Conv2d(narrow, 2 * narrow, 4, 2, 1, bias=False)
            norm = nn.BatchNorm2d(2 * narrow, track_running_stats=False)
            self.discriminator.extend([downsampling, norm, nn.LeakyReLU(0.2)])
        self.discriminator.extend([nn.Conv2d(widths[0], 1, 4), nn.Flatten(0)])
        for parameter in self.parameters():
            if parameter.ndim == 4:
                nn.init.normal_(parameter, 0, 0.02)

    def forward(self, real: Tensor) -> Tensor:
        """Return the discriminator's logits of `real` and of generated patches, and the latter
        again with gradients for the generator only."""
        generated = self.generator(torch.randn(len(real), LATENT_SIZE, 1, 1, device=real.device))
        detached_parameters = {
            name: parameter.detach() for name, parameter in self.discriminator.named_parameters()
        }
        generator_logits = functional_call(self.discriminator, detached_parameters, generated)
        return torch.stack(
            [self.discriminator(real), self.discriminator(generated.detach()), generator_logits]
        )


def compute_loss(logits: Tensor) -> Tensor:
    """Return the paper's equation 1, with the generator's loss in its non-saturating form."""
    real, generated, generator_logits = logits
    return (
        softplus(real) - REAL_LABEL * real + softplus(generated) + softplus(-generator_logits)
    ).mean()


def train_dcgan(plan: TrainingPlan, images: Path, width: int, whole_pages: bool) -> None:
    """Train a DCGAN of base channel count `width` on the directory `images`."""
    torch.manual_seed(plan.seed)
    views = [view for path in list_files(images) for view in _read_views(path, whole_pages)]
    train_network(
        Dcgan(width),
        partial(make_batch, views=views),
        compute_loss,
        plan,
        metadata={
            "model": MODEL,
            "width": str(width),
            "view": "page" if whole_pages else "writing",
        },
        learning_rate=LEARNING_RATE,
        weight_decay=0,
        betas=BETAS,
    )


def _read_views(path: Path, whole_pages: bool) -> list[np.ndarray]:
    """Return the downsampled page if `whole_pages`, otherwise patches at the working scale."""
    try:
        with closing(open_image(path)) as image:
            if min(image.width, image.height) < 2 * SIDE_PX:
                raise UsageError(f"a side is under {2 * SIDE_PX} px; remove the image")
            overview = image.read(reduction=choose_reduction(image, 900))
            if whole_pages:
                return [cv2.resize(overview, (SIDE_PX + 4,) * 2, interpolation=cv2.INTER_AREA)]
            return [
                cv2.resize(patch, np.maximum(patch.shape[1::-1], SIDE_PX))
                for patch in estimate_stroke_statistics(image, overview).patches
            ]
    except ArchiveToolError as error:
        raise UsageError(f"{path}: {error}") from error


def make_batch(rng: np.random.Generator, views: Sequence[np.ndarray]) -> tuple[np.ndarray]:
    patches = []
    for _ in range(BATCH_SIZE):
        view = choose_item(rng, views)
        top, left = rng.integers(np.array(view.shape[:2]) - SIDE_PX + 1)
        patches.append(view[top : top + SIDE_PX, left : left + SIDE_PX].transpose(2, 0, 1))
    return (np.stack(patches) / np.float32(127.5) - 1,)


def load_generator(weights: Weights) -> nn.Module:
    if weights.model != MODEL:
        raise UsageError(f"{weights.path}: is for {weights.model}; use what `train dcgan` wrote")
    model = Dcgan(int(weights.metadata["width"]))
    load_weights(model, weights)
    return model.generator.eval()


@torch.inference_mode()
def generate_image(
    rng: np.random.Generator, generator: nn.Module, cells: tuple[int, int]
) -> np.ndarray:
    """Return an 8-bit RGB image of `cells` (rows, columns) patches."""
    latent = np.sqrt(SHARED_LATENT_VARIANCE) * rng.standard_normal((1, LATENT_SIZE, 1, 1))
    latent = latent + np.sqrt(1 - SHARED_LATENT_VARIANCE) * rng.standard_normal(
        (1, LATENT_SIZE, *cells)
    )
    image = generator(torch.from_numpy(latent).float())[0].permute(1, 2, 0)
    return ((image + 1) * 127.5).round().byte().contiguous().numpy()
