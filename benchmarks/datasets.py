"""Public data sets. docs/benchmarks.md gives their origins and the layout of the folder."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path("data")
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # from Debian's dataset-fashion-mnist


def labelled_texts(name):
    frame = pd.read_csv(FOLDER / name, keep_default_na=False)
    return frame.text.tolist(), frame.label.to_numpy(str)


def newsgroups(part):
    return labelled_texts(f"20news/{part}.csv.gz")


def text_sets():
    """By name, the training texts and labels, and those of the test."""
    sets = {"20 Newsgroups": (newsgroups("train"), newsgroups("test"))}
    for path in sorted((FOLDER / "texts").glob("*.csv.gz")):
        frame = pd.read_csv(path, keep_default_na=False)
        parts = frame[frame.test == 0], frame[frame.test == 1]
        name = path.name.removesuffix(".csv.gz")
        sets[name] = tuple((part.text.tolist(), part.label.to_numpy(str)) for part in parts)
    return sets


def labelled_table(name, label):
    frame = pd.read_csv(FOLDER / name)
    return frame.drop(columns=label), frame[label]


def array_sets(folder):
    return {path.stem: np.load(path) for path in sorted((FOLDER / folder).glob("*.npz"))}


def fashion_mnist():
    files = (FASHION_MNIST / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    pixels = [
        np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16) for path in files
    ]
    return np.concatenate(pixels).reshape(-1, 784).astype(np.float32)


def embeddings():
    return np.load(FOLDER / "embeddings.npy")
