"""Store models as a user would, with whichever visops is imported.

    PYTHONPATH=CHECKOUT/src python tests/stored/make.py FOLDER

A folder is written once, by the release that it stands for, and never again. `format1` is by commit 31d23aa, on
PyTorch 2.11.
"""

import sys
from pathlib import Path

import torch
from torch import nn

import visops
from visops.compat import prroi, torchvision, upsnet


def layers():
    """Each module class, built, with the arguments of a call."""
    image, rois = torch.randn(2, 4, 6, 7), torch.tensor([[0, 0.5, 1, 9, 8], [1, 3, 2, 12.5, 11]])
    offset, mask = torch.randn(2, 18, 6, 7), torch.rand(2, 9, 6, 7)
    pyramid, boxes = [image, image[:, :, ::2, ::2].clone()], [rois[:1, 1:], rois[1:, 1:]]
    levels = torch.tensor([[3, 4], [2, 2]]), torch.tensor([0, 12])
    attention = torch.randn(5, 2, 8), None, torch.randn(16, 2, 8), None, None, None, torch.rand(2, 5, 2, 2), *levels
    return {
        "align": (visops.RoIAlign((2, 3), 0.5, 2), (image, rois)),
        "align_max": (visops.RoIAlign(2, 0.5, 0, "max", False), (image, rois)),
        "pool": (visops.RoIPool(2, 0.5, bins="caffe"), (image, rois)),
        "precise": (visops.PrRoIPool(2, 0.5), (image, rois)),
        "pyramid": (visops.MultiLevelRoIAlign(2, (0.5, 0.25), finest_scale=4), (pyramid, rois)),
        "masked": (visops.MaskedConv2d(4, 3, 3), (image, nn.functional.pad(image[:, 0, :4, :5], (0, 2, 0, 2)) > 0)),
        "deform": (visops.DeformConv2d(4, 2, 3, padding=1), (image, offset)),
        "deform_pack": (visops.DeformConv2dPack(4, 2, 3, stride=2), (image,)),
        "modulated": (visops.ModulatedDeformConv2d(4, 2, 3, padding=1, groups=2), (image, offset, mask)),
        "modulated_pack": (visops.ModulatedDeformConv2dPack(4, 2, 3, deform_groups=2), (image,)),
        "attention": (visops.MultiScaleDeformableAttention(8, num_heads=2, num_levels=2, num_points=2), attention),
        "focal": (visops.SigmoidFocalLoss(1.5, 0.3, torch.rand(5)), (torch.randn(7, 5), torch.randint(6, (7,)))),
        "shift": (visops.TINShift(), (image, torch.tensor([[1, -1], [0, 2]]))),
        "blend": (visops.TINShift(), (image, torch.tensor([[0.5, -1.25], [0.1, 2.7]]))),
        "torchvision_align": (torchvision.RoIAlign(2, 0.5, 2), (image, rois)),
        "torchvision_pool": (torchvision.RoIPool(2, 0.5), (image, rois)),
        "torchvision_pyramid": (torchvision.MultiScaleRoIAlign(["a"], 2, 2), ({"a": image}, boxes, [(12, 14)] * 2)),
        "upsnet_align": (upsnet.RoIAlign(2, 2, 0.5), (image, rois)),
        "upsnet_function": (upsnet.RoIAlignFunction(2, 2, 0.5), (image, rois)),
        "prroi": (prroi.PrRoIPool2D(2, 2, 0.5), (image, rois)),
    }


class Program(nn.Module):
    """Reaches every forward operator."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, arguments, dets):
        outputs = [self.model[name](*args) for name, args in arguments.items()]
        boxes, scores = dets[:, :4], dets[:, 4]
        suppressed = *visops.nms(boxes, scores, 0.3), *visops.soft_nms(boxes, scores, min_score=0.2)
        return [*outputs, *suppressed, *torch.ops.visops.nms_match(dets, 0.3)]


def main(folder):
    torch.manual_seed(0)
    built = layers()
    model = nn.ModuleDict({name: layer for name, (layer, _) in built.items()}).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.3)
    arguments = {name: args for name, (_, args) in built.items()}
    outputs = {name: model[name](*args) for name, args in arguments.items()}
    sum(output.square().sum() for output in outputs.values()).backward()
    gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
    model.zero_grad()

    corners = torch.rand(12, 2) * 10
    dets = torch.cat([corners, corners + 8, torch.rand(12, 1)], dim=1)
    # An exported program takes each tensor once, and torchvision's pyramid takes sizes.
    traced = {name: args for name, args in arguments.items() if name != "torchvision_pyramid"}
    inputs = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, (traced, dets))
    program = torch.export.export(Program(model), inputs)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds this machine's paths.

    folder.mkdir()
    torch.save(model, folder / "model.pt")
    torch.save(model.state_dict(), folder / "state_dict.pt")
    torch.export.save(program, folder / "program.pt2")
    expected = {"arguments": arguments, "outputs": outputs, "gradients": gradients, "repr": repr(model)}
    torch.save(expected | {"inputs": inputs, "results": program.module()(*inputs)}, folder / "expected.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
