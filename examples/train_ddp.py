"""Train a small video model that uses five visops operators, with DistributedDataParallel.

    torchrun --standalone --nproc-per-node 2 examples/train_ddp.py

Each made-up clip shows a square that moves left or right, and the model tells which from a box around it. With plain
``python`` the script trains in one process, and takes the same steps.
"""

import argparse
import os
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

import visops

CLIPS, FRAMES, SIDE, SQUARE, WIDTH = 8, 3, 24, 6, 16


class Batch(NamedTuple):
    clips: Tensor  # (N, T, 1, H, W)
    mask: Tensor  # (N, H, W): where the squares are
    rois: Tensor  # (K, 5)
    labels: Tensor  # (K,): 1 for a square that moves right


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, WIDTH, 3, padding=1)
        self.shift = nn.Parameter(torch.tensor([[-0.9, -0.3, 0.3, 0.9]]))
        self.interlace = visops.TINShift()
        self.refine = visops.MaskedConv2d(WIDTH, WIDTH, 3, padding=1)
        self.pools = nn.ModuleList([visops.RoIAlign(2), visops.RoIPool(2), visops.PrRoIPool(2)])
        self.head = nn.Linear(3 * WIDTH * 2 * 2, 2)

    def forward(self, clips: Tensor, mask: Tensor, rois: Tensor) -> Tensor:
        frames = self.stem(clips.flatten(0, 1)).relu().unflatten(0, clips.shape[:2])
        middle = self.interlace(frames, self.shift.expand(len(clips), -1))[:, FRAMES // 2]
        features = middle + self.refine(middle, mask)
        return self.head(torch.cat([pool(features, rois).flatten(1) for pool in self.pools], dim=1))


def make_batch(step: int, rank: int, ranks: int) -> Batch:
    """One rank's share of a step's clips."""
    share = CLIPS // ranks
    clips, mask = torch.empty(share, FRAMES, 1, SIDE, SIDE), torch.zeros(share, SIDE, SIDE, dtype=torch.bool)
    rois, labels = [], []
    for image in range(share):
        number = rank * share + image
        generator = torch.Generator().manual_seed(step * CLIPS + number)
        clips[image] = 0.1 * torch.randn(clips.shape[1:], generator=generator)
        # As in real data, some batches leave a rank with nothing but background.
        if step % 3 == 1 and number >= CLIPS // 2:
            continue
        x, y = torch.randint(4, SIDE - SQUARE - 4, (2,), generator=generator).tolist()
        moves_right = number % 2
        for frame in range(FRAMES):
            left = x + (frame - FRAMES // 2) * (3 if moves_right else -3)
            clips[image, frame, 0, y : y + SQUARE, left : left + SQUARE] += 1
        mask[image, y - 2 : y + SQUARE + 2, x - 4 : x + SQUARE + 4] = True
        rois.append([image, x - 3, y - 1, x + SQUARE + 3, y + SQUARE + 1])
        labels.append(moves_right)
    return Batch(clips, mask, torch.tensor(rois).view(-1, 5).float(), torch.tensor(labels, dtype=torch.int64))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="cuda needs one GPU per process")
    options = parser.parse_args()
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if CLIPS % ranks != 0:
        parser.error(f"the number of processes must divide the batch of {CLIPS} clips, got {ranks}")
    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))

    torch.manual_seed(0)
    model: nn.Module = Model().to(options.device)
    if ranks > 1:
        dist.init_process_group("nccl" if options.device == "cuda" else "gloo")
        # A rank without boxes still gives every parameter a gradient, so find_unused_parameters is not needed.
        model = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.8)

    for step in range(options.steps):
        clips, mask, rois, labels = (tensor.to(options.device) for tensor in make_batch(step, rank, ranks))
        # A mean over boxes would be NaN without any, and would weigh the ranks unevenly.
        loss = nn.functional.cross_entropy(model(clips, mask, rois), labels, reduction="sum") / len(clips)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0 or step == options.steps - 1:
            total = loss.detach() / ranks
            if ranks > 1:
                dist.all_reduce(total)
            if rank == 0:
                print(f"step {step:3}  loss {total.item():.4f}", flush=True)

    if ranks > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
