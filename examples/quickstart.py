"""Classify, fit a mixture and cluster, on data that comes with scikit-learn."""

from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score

from fastbayes import GaussianMixture, GaussianNB, KMeans, build_info

X, y = load_wine(return_X_y=True)
accuracy = cross_val_score(GaussianNB(), X, y).mean()
print(f"Naive Bayes on wines: cross-validated accuracy {accuracy:.3f}")

X, y = load_iris(return_X_y=True)
agreement = adjusted_rand_score(y, GaussianMixture(3, random_state=0).fit_predict(X))
print(f"A Gaussian mixture on irises: adjusted Rand index with the species {agreement:.3f}")

X, y = load_digits(return_X_y=True)
agreement = adjusted_rand_score(y, KMeans(10, n_init=10, random_state=0).fit_predict(X))
print(f"k-means on handwritten digits: adjusted Rand index with the digit {agreement:.3f}")

print("Instruction set: {simd}. Threads: {n_threads}.".format(**build_info()))
