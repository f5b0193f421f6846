import torch
from mmcv import ops

LAYERS = {"mmcv.CornerPool": (ops.CornerPool("top"), lambda: (torch.randn(2, 3, 4, 5),))}
