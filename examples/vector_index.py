"""Train an IVF-PQ index here, search it in faiss, and compare it with faiss's own training.

python vector_index.py [vectors.npy] [--lists 1024] [--bytes 48] [--probes 16]

Needs faiss-cpu, and pillow for the default vectors.
"""

import argparse
import time

import faiss
import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from fastbayes import KMeans, ProductQuantizer

N_QUERIES = 1000

parser = argparse.ArgumentParser(description="Train an IVF-PQ index, and search it in faiss.")
parser.add_argument("vectors", nargs="?", help="a .npy matrix; by default, a photo's patches")
parser.add_argument("--lists", type=int, default=1024, help="the coarse clusters")
parser.add_argument("--bytes", type=int, default=48, help="the size of a vector's code")
parser.add_argument("--probes", type=int, default=16, help="the lists that a query searches")
arguments = parser.parse_args()


def read_vectors():
    if arguments.vectors is None:
        photo = load_sample_image("china.jpg")
        patches = extract_patches_2d(photo, (8, 8), max_patches=60_000, random_state=0)
        return patches.reshape(len(patches), -1)
    vectors = np.load(arguments.vectors)
    if np.ndim(vectors) != 2 or len(vectors) < 2 * N_QUERIES:
        raise ValueError(f"Expected a matrix of at least {2 * N_QUERIES} rows.")
    return vectors


def new_index():
    d = base.shape[1]
    return faiss.IndexIVFPQ(faiss.IndexFlatL2(d), d, arguments.lists, arguments.bytes, 8)


def trained_here():
    coarse = KMeans(arguments.lists, algorithm="approximate", random_state=0).fit(base)
    residuals = base - coarse.cluster_centers_[coarse.labels_]
    quantizer = ProductQuantizer(arguments.bytes, random_state=0).fit(residuals)

    index = new_index()
    index.quantizer.add(coarse.cluster_centers_)
    faiss.copy_array_to_vector(quantizer.codebooks_.ravel(), index.pq.centroids)
    index.is_trained = True
    index.precompute_table()
    return index


def trained_by_faiss():
    index = new_index()
    index.train(base)
    return index


def report(name, train):
    start = time.perf_counter()
    index = train()
    seconds = time.perf_counter() - start
    index.add(base)
    index.nprobe = arguments.probes
    _, found = index.search(queries, 10)
    _, true = faiss.knn(queries, base, 10)
    recall = (true[:, :, None] == found[:, None, :]).any(axis=2).mean()
    print(f"{name}: trained in {seconds:.1f} s, recall at 10 is {recall:.3f}")


try:
    shuffled = np.random.default_rng(0).permutation(read_vectors())
    queries, base = np.split(np.ascontiguousarray(shuffled, np.float32), [N_QUERIES])
    report("fastbayes", trained_here)
except (OSError, EOFError, ValueError) as error:
    parser.error(str(error))
report("faiss", trained_by_faiss)
