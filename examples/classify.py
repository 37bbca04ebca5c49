"""Classify a photograph with timm's ResNet-18, fed by pixlane. It needs timm and scikit-image, and downloads 45 MB."""

from pathlib import Path

import skimage.data
import timm
import torch
from PIL import Image

import pixlane as px

photograph = Path(skimage.data.data_dir) / "chelsea.png"
model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
pre = px.Preprocess.from_timm(model.pretrained_cfg)
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

with torch.inference_mode():
    logits = model(torch.from_numpy(pre(photograph)))[0]
    theirs = model(transform(Image.open(photograph).convert("RGB"))[None])[0]

label = timm.data.ImageNetInfo().index_to_description(int(logits.argmax()))
print(f"{label}: {logits.softmax(0).max():.0%}")
print(f"largest logit difference from timm's own pipeline: {(logits - theirs).abs().max().item()}")
