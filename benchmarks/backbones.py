"""Times HNN-QCn's stacked backbones beside a loop over the same timm models.

python benchmarks/backbones.py [targets] [sizes] [memory]
"""

import resource
import subprocess
import sys

import timm
import torch
from timing import header, row, side_by_side
from torch import nn

from qkzoo.layers.backbones import Backbones, SmallCNN
from qkzoo.zoo import HNNQCn

CLASSES = 7
VARIANTS = {"QC5": ["YW4", "O1"], "QC18": ["YW4", "XYW4", "XYW9", "O1"]}
LAYOUTS = torch.contiguous_format, torch.channels_last
# backbone, count, batch, channels, pixels
SIZES = [
    ("lcnet_050", 1, 4, 3, 28),
    ("lcnet_050", 1, 4, 3, 128),
    ("lcnet_050", 1, 2048, 3, 28),
    ("lcnet_050", 18, 4, 3, 28),
    ("lcnet_050", 5, 64, 1, 8),
    ("lcnet_050", 9, 50, 3, 32),
    ("lcnet_050", 4, 64, 1, 64),
    ("lcnet_050", 2, 32, 3, 128),
    ("small_cnn", 5, 128, 3, 28),
    ("small_cnn", 5, 64, 1, 8),
    ("small_cnn", 1, 4, 3, 128),
    ("resnet18", 2, 64, 3, 28),
    ("resnet18", 1, 4, 3, 128),
    ("efficientnet_b0", 2, 32, 3, 32),
    ("efficientnet_b0", 1, 4, 3, 128),
    ("mobilenetv3_small_100", 3, 32, 3, 64),
    ("convnext_atto", 2, 16, 3, 32),
]


class Loop(nn.Module):
    """The peer: one timm model for each view, called in turn."""

    def __init__(self, name, count, channels, memory_format=torch.contiguous_format):
        super().__init__()
        self.members = nn.ModuleList(
            SmallCNN(channels)
            if name == "small_cnn"
            else timm.create_model(name, num_classes=0, in_chans=channels)
            for _ in range(count)
        ).to(memory_format=memory_format)
        self.memory_format = memory_format

    def forward(self, views):
        views = (view.contiguous(memory_format=self.memory_format) for view in views.unbind(1))
        return torch.cat([net(view) for net, view in zip(self.members, views, strict=True)], 1)


def with_head(backbones, features):
    return nn.Sequential(backbones, nn.Linear(features, CLASSES))


def training_step(model, inputs, fused):
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=fused)
    labels = torch.randint(CLASSES, (len(inputs),))

    def step():
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    return step


def inference(model, inputs):
    model.eval()
    return torch.inference_mode()(lambda: model(inputs))


def targets():
    header("HNNQCn's whole training step, batch 128, 28 px; the peers get their views for free")
    for variant, channels in VARIANTS.items():
        model = HNNQCn((3, 28, 28), CLASSES, channels)
        count, features = model.backbones.count, model.backbones.num_features
        images, views = torch.rand(128, 3, 28, 28), torch.rand(128, count, 3, 28, 28)
        plain = with_head(Loop("lcnet_050", count, 3), features)
        tuned = with_head(Loop("lcnet_050", count, 3, torch.channels_last), features)
        *theirs, ours = side_by_side(
            training_step(plain, views, fused=False),
            training_step(tuned, views, fused=True),
            training_step(model, images, fused=True),
            seconds=1.5,
        )
        row(variant, "timm loop, Adam", theirs[0], ours, target=2.5)
        row(variant, "timm loop, channels-last, fused Adam", theirs[1], ours, target=2)
        *theirs, ours = side_by_side(
            inference(plain, views), inference(tuned, views), inference(model, images)
        )
        row(f"{variant}, inference", "the faster loop", min(theirs), ours, target=2)


def sizes():
    print("\nBackbones and a linear head, against the faster of a plain and a channels-last loop\n")
    print("| Case | Step, ms | Ratio | Inference, ms | Ratio |\n| --- |" + " ---: |" * 4)
    for name, count, batch, channels, pixels in SIZES:
        backbones = Backbones(name, count, (channels, pixels, pixels))
        loops = (Loop(name, count, channels, layout) for layout in LAYOUTS)
        models = [with_head(each, backbones.num_features) for each in (backbones, *loops)]
        views = torch.rand(batch, count, channels, pixels, pixels)
        steps = side_by_side(*(training_step(m, views, fused=True) for m in models), seconds=0.6)
        passes = side_by_side(*(inference(m, views) for m in models), seconds=0.2)
        cells = (
            f"{ours * 1e3:.1f} | {min(theirs) / ours:.1f}x" for ours, *theirs in (steps, passes)
        )
        case = f"{count} x {name}, batch {batch}, {channels}x{pixels}x{pixels}"
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


def memory():
    """Measure in a new process, whose peak holds nothing from the other benchmarks."""
    subprocess.run([sys.executable, __file__, "peak"], check=True)


def peak():
    model = HNNQCn((3, 28, 28), CLASSES, VARIANTS["QC18"])
    step = training_step(model, torch.rand(2048, 3, 28, 28), fused=True)
    for _ in range(3):
        step()
    unit = 1 if sys.platform == "darwin" else 1024
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    verdict = " (missed)" if gigabytes > 12 else ""
    print(f"\nQC18, batch 2048: the process peaks at {gigabytes:.1f} GB; target 12 GB{verdict}")


if __name__ == "__main__":
    torch.manual_seed(0)
    parts = {part.__name__: part for part in (targets, sizes, memory, peak)}
    for name in sys.argv[1:] or ["targets", "sizes", "memory"]:
        parts[name]()
