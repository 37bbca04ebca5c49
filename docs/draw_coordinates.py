"""Draws coordinates.png. Resizing a ramp gives the positions that pixlane really samples."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import pixlane as px

MODES, ramp = ["half_pixel", "asymmetric", "align_corners"], np.arange(8.0)
figure = Figure((7, 2.2), layout="constrained")
axes = figure.subplots()
for row, mode in enumerate(MODES):
    samples = px.resize(ramp[None], (1, 4), coordinates=mode, antialias=False)[0]
    axes.barh(row, 1, 0.6, ramp - 0.5, color="#dde7ee", edgecolor="white")
    axes.plot(samples, [row] * 4, "o", color="#c1121f")
axes.set(xticks=ramp, xlabel="8 input pixels, and where 4 outputs sample them", xlim=(-0.6, 7.6), ylim=(2.5, -0.5))
axes.set_yticks(range(3), MODES)
axes.tick_params(length=0)
axes.spines[:].set_visible(False)
figure.savefig(Path(__file__).with_name("coordinates.png"), dpi=90)
