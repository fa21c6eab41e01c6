"""A device's encoder on one picture or array, with only onnxruntime, NumPy and Pillow.

splitsense export RUN
python examples/onnx_device.py RUN/onnx DEVICE FILE
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image


def read(path, wanted):
    """The sample as it is stored. Resizing and scaling are the model's work."""
    if path.suffix.lower() == ".npy":
        sample = np.load(path)
        if np.iscomplexobj(sample):
            sample = np.stack([sample.real, sample.imag], -1)
    else:
        with Image.open(path) as picture:
            mode = "RGB" if len(wanted["shape"]) == 4 else "L"
            sample = np.asarray(picture.convert(mode) if wanted["type"] == "uint8" else picture)
    shape = wanted["shape"][1:]
    if list(sample.squeeze().shape) != [side for side in shape if side != 1]:
        sys.exit(f"{path} has the shape {list(sample.shape)}, and the model takes {shape}.")
    return sample.reshape(shape).astype(wanted["type"])


def encode(folder, device, path):
    devices = json.loads((folder / "export.json").read_bytes())["devices"]
    if device not in devices:
        sys.exit(f"{folder} has no model of '{device}'. It has: {', '.join(devices) or 'none'}.")
    model = devices[device]
    if "ages_s" in model["inputs"]:
        sys.exit(f"'{device}' takes several frames and their ages, and this example reads one file.")
    session = onnxruntime.InferenceSession(folder / model["file"], providers=["CPUExecutionProvider"])
    [codes] = session.run(["code"], {"sample": read(path, model["inputs"]["sample"])[None]})
    return codes[0]


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    print(json.dumps(encode(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])).tolist()))
