"""Other libraries' ways to do scikit-learn's jobs. Each returns what its counterpart would."""

import numpy as np


def onedal_em(X, means, covariance_type, n_iter):
    """From equal weights and unit covariances, with no labels at the end. Gives the means."""
    import daal4py

    (k, d), is_full = means.shape, covariance_type == "full"
    em = daal4py.em_gmm(
        k,
        maxIterations=n_iter,
        accuracyThreshold=0.0,
        covarianceStorage="full" if is_full else "diagonal",
    )
    covariances = [np.eye(d) if is_full else np.ones((1, d)) for _ in range(k)]
    return em.compute(X, np.full((1, k), 1 / k), means, covariances).means


def onnx_runtime(model, X, output, n_threads=0):
    """A scikit-learn model, served in float32. Output 0 is the labels, and 1 the probabilities."""
    import onnxruntime
    from skl2onnx import to_onnx

    X, settings = X.astype(np.float32), onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = n_threads, 3
    options = {"zipmap": False} if hasattr(model, "classes_") else None
    graph = to_onnx(model, X[:1], options=options).SerializeToString()
    session = onnxruntime.InferenceSession(graph, settings)
    names, inputs = [session.get_outputs()[output].name], {session.get_inputs()[0].name: X}
    return lambda: session.run(names, inputs)[0]
