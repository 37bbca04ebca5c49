"""Every snippet in the manual runs, and so does every example."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from skimage import data

from pixlane import cli

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
VIT = {"image_processor_type": "ViTImageProcessor", "size": 224}
TIMM = {"input_size": [3, 224, 224], "interpolation": "bicubic", "crop_pct": 0.95, "mean": [0.5] * 3, "std": [0.5] * 3}


@pytest.fixture
def reader_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name, pixels in [("photo.jpg", data.astronaut()), ("other.png", data.coffee()), ("photos/a.jpg", data.cat())]:
        Image.fromarray(pixels).save(name)
    Path("preprocessor_config.json").write_text(json.dumps(VIT))
    Path("config.json").write_text(json.dumps({"pretrained_cfg": TIMM}))


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_snippets_run_and_links_resolve(page, reader_folder):
    text, names = page.read_text(), {}
    for snippet in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(snippet, names)
    for command in re.findall(r"^pixlane (\w+)(.*)$", "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)), re.M):
        assert cli.main(shlex.split("".join(command))) == 0
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("name", ["demo", "with_torch", "with_onnx", "with_dask"])
def test_examples_run(name, tmp_path):
    done = subprocess.run([sys.executable, ROOT / "examples" / f"{name}.py"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and done.stdout, done.stderr[-3000:]
