"""Give a Mask R-CNN pixlane's poolers. It needs the torch extra and torchvision."""

import torch
import torchvision

from pixlane.torch import MultiScaleRoIAlign

model = torchvision.models.detection.maskrcnn_resnet50_fpn(weights=None, weights_backbone=None, min_size=256).eval()
model.roi_heads.box_roi_pool = MultiScaleRoIAlign(["0", "1", "2", "3"], output_size=7, sampling_ratio=2)
model.roi_heads.mask_roi_pool = MultiScaleRoIAlign(["0", "1", "2", "3"], output_size=14, sampling_ratio=2)

with torch.inference_mode():
    (found,) = model([torch.rand(3, 256, 320)])
print({name: tuple(values.shape) for name, values in found.items()})
