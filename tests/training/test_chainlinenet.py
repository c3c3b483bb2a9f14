from functools import partial

import cv2
import numpy as np
import pytest
import torch

from archivetool.analyses.chain_lines.chainlinenet.generator import Generator
from archivetool.analyses.chain_lines.chainlinenet.parameterization import parameterize_mask
from archivetool.simulation.paper.photograph import SourceImages
from archivetool.training.chain_lines.chainlinenet import (
    Discriminator,
    ModelSize,
    compute_loss,
    make_batch,
    simulate_patch,
)


def test_the_full_size_is_the_papers():
    assert sum(parameter.numel() for parameter in Generator(64).parameters()) == 11_370_881
    assert (ModelSize(64).patch_px, ModelSize(64).side_px) == (768, 2000)


@pytest.mark.parametrize("degrees", [0, 17, 90, 104])
def test_the_pipeline_finds_lines_among_clutter(degrees):
    direction = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    endpoints = np.array(
        [
            [-400 * direction, 400 * direction] + offset * direction[::-1] * (1, -1)
            for offset in (-70, -8, 57)
        ]
    )
    mask = np.zeros((240, 280), np.uint8)
    cv2.polylines(
        mask,
        np.rint(np.add(endpoints, (139.5, 119.5))).astype(np.int32),
        False,
        255,
        2,
        cv2.LINE_AA,
    )
    cv2.circle(mask, (150, 100), 35, 255, 2)
    predicted = parameterize_mask(
        torch.from_numpy(mask / np.float32(255)), torch.Generator().manual_seed(0)
    )
    expected = predicted.convert_to_heights(torch.from_numpy(endpoints).float())
    assert predicted.best.numpy() == pytest.approx(
        expected[expected[:, 0].argsort()].numpy(), abs=2.5
    )


@pytest.mark.parametrize("term", ["dsac", "mle", "gan"])
def test_the_gradient_of_each_loss_reaches_the_generator(term):
    torch.manual_seed(0)
    generator, sample = Generator(4), partial(simulate_patch, source_images=SourceImages())
    images, *targets = map(
        torch.from_numpy, make_batch(np.random.default_rng(1), sample, ModelSize(16))
    )
    compute_loss(generator(images), *targets, Discriminator(4), [term]).backward()
    gradient = generator[0].weight.grad
    assert gradient.isfinite().all()
    assert gradient.abs().sum() > 0
