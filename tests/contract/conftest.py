import pytest

from fastbayes.cluster import _kmeans


@pytest.fixture(autouse=True)
def approximate_on_small_data(request, monkeypatch):
    """Make `algorithm="approximate"` run, although it takes the exact fit on data as small as ours.

    Its batches and its precision depend on the form of X, so tests that expect the same fit from
    two forms are marked `unpatched`. `test_approximate_forms.py` compares the costs of such fits.
    """
    if not request.node.get_closest_marker("unpatched"):
        monkeypatch.setattr(_kmeans, "is_worthwhile", lambda source, k: True)
