"""Redraw a photo in a few colours. Needs pillow.

python colour_quantisation.py [photo] [--colours 16] [--out quantised.png]
"""

import argparse

import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

from fastbayes import KMeans

parser = argparse.ArgumentParser(description="Redraw a photo in a few colours.")
parser.add_argument("photo", nargs="?", help="by default, scikit-learn's china.jpg")
parser.add_argument("--colours", type=int, default=16)
parser.add_argument("--out", default="quantised.png", help="a new PNG file")
arguments = parser.parse_args()

try:
    photo = (
        Image.open(arguments.photo)
        if arguments.photo
        else Image.fromarray(load_sample_image("china.jpg"))
    )
    if photo.mode.startswith(("I", "F")):
        parser.error(f"{arguments.photo} has more than 8 bits a channel. Convert it first.")
    rgba = np.array(ImageOps.exif_transpose(photo).convert("RGBA"))
    pixels, opacity = rgba[..., :3].reshape(-1, 3).astype(np.float32), rgba[..., 3].ravel()

    model = KMeans(arguments.colours, random_state=0).fit(pixels, sample_weight=opacity)
    rgba[..., :3] = model.cluster_centers_.round()[model.labels_].reshape(*rgba.shape[:2], 3)
    with open(arguments.out, "xb") as file:
        Image.fromarray(rgba).save(file, "PNG")
except (OSError, ValueError) as error:
    parser.error(str(error))

error = np.sqrt(model.inertia_ / opacity.sum(dtype=float) / 3)
print(f"Wrote {arguments.out} in {arguments.colours} colours. The RMS error is {error:.1f} in 255.")
