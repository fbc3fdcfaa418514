import pytest
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastbayes

RANDOM_START = "A weighted row and its repeats lead to different random starts."
FRACTIONS = "The check feeds fractions, which are refused. The contract suite uses whole numbers."
CHECKS_WITH_FRACTIONS = (
    "check_sample_weight_equivalence_on_dense_data",
    "check_classifiers_one_label_sample_weights",
)


def expected_failures(estimator):
    if isinstance(estimator, fastbayes.CategoricalNB):
        return dict.fromkeys(CHECKS_WITH_FRACTIONS, FRACTIONS)
    if isinstance(estimator, fastbayes.SemiSupervisedNB):
        return {"check_classifiers_classes": "The check uses -1 as a class."}
    if {"n_init", "n_codes"} & estimator.get_params().keys():
        kinds = ("dense", "sparse") if get_tags(estimator).input_tags.sparse else ("dense",)
        names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in kinds)
        failures = dict.fromkeys(names, RANDOM_START)
        if isinstance(estimator, fastbayes.SoftKMeans):
            names = (f"check_estimator_sparse_{kind}" for kind in ("array", "matrix"))
            failures |= dict.fromkeys(
                names, "The check takes all with predict_proba for classifiers."
            )
        return failures
    return {}


@pytest.mark.filterwarnings("ignore:y has only the class")
@pytest.mark.filterwarnings("ignore:A false-alarm rate")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        fastbayes.GaussianNB(),
        fastbayes.MultinomialNB(),
        fastbayes.ComplementNB(),
        fastbayes.BernoulliNB(),
        fastbayes.CategoricalNB(),
        fastbayes.MixedNB(),
        fastbayes.WeightedNB(),
        fastbayes.GaussianMixture(2),
        fastbayes.BayesianGaussianMixture(2),
        fastbayes.StudentMixture(2),
        fastbayes.Mixture(2, n_init=1),
        fastbayes.MixtureRegressor(),
        fastbayes.AnomalyDetector(0.1),
        fastbayes.SemiSupervisedNB(fastbayes.GaussianNB()),
        fastbayes.AdaBoostClassifier(),
        fastbayes.KMeans(2),
        fastbayes.KMeans(2, algorithm="approximate"),
        fastbayes.SoftKMeans(2),
        fastbayes.ProductQuantizer(1, 2),
        fastbayes.MiniBatchKMeans(2),
    ],
    expected_failed_checks=expected_failures,
)
def test_check(estimator, check):
    check(estimator)
