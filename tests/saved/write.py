"""Pin a model of every subject, when a format version or an estimator is added.

Run `python -m saved.write` in tests/. It never replaces a file: those stand for users' files.
"""

import pickle
from collections import Counter
from pathlib import Path

from subjects import SUBJECTS, answers

import fastbayes
from fastbayes._format import FORMAT_VERSION

folder, counts = Path(__file__).parent / f"format{FORMAT_VERSION}", Counter()
folder.mkdir(exist_ok=True)
for subject in SUBJECTS:
    name = type(subject.template).__name__
    counts[name] += 1
    path = folder / f"{name}-{counts[name]}.fastbayes"
    if not path.exists():
        X, y = subject.data(n=60)
        model = subject.new().fit(X, y)
        rows = X[:8].to_dict("records") if hasattr(X, "to_dict") else X[:8]
        fastbayes.save(model, path)
        case = model, rows, y[:8], answers(model, rows)
        path.with_suffix(".pickle").write_bytes(pickle.dumps(case, protocol=5))
