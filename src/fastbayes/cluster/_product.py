"""The `ProductQuantizer` estimator, which stores each row as one byte for each run of columns."""

from contextlib import suppress
from dataclasses import field
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._data.arrays import ArrayReader, Columns, read_rows
from .._data.batches import read_batch
from .._data.containers import as_numbers
from .._estimator.arguments import Count, Seed, generator_for, integer
from .._estimator.base import Estimator, FittedAttribute, estimator
from .._estimator.lazy import lazy_on_dask
from .._families.distribution import within_float32
from .._feedback import TooLargeError
from .._kernels import Kernels, float32, float64
from .._parallel import Block, row_cost
from .._record import FINITE, Record, derived, saved
from .._types import FLOAT32, Array, Data, DType, Rows, holds_numbers
from ._codebooks import train_codebooks
from ._seeding.plusplus import check_enough_rows

if TYPE_CHECKING:
    from sklearn.utils import Tags

    from .._kernels.vector import Centres

MAX_CODES = 256  # a code is one byte


class QuantizerState(Record):
    """All that a `ProductQuantizer` has learned."""

    columns: Columns = saved()
    codebooks: Array = saved("codebooks", "mkw", within=FINITE)  # float32 or float64

    def is_sound(self) -> bool:
        n_subvectors, n_codes, width = self.codebooks.shape
        return 0 < n_subvectors * width == self.columns.count and 0 < n_codes <= MAX_CODES

    @derived
    def suits_float32(self) -> bool:
        """Whether the float32 kernels can search the codebooks."""
        is_float32 = self.codebooks.dtype == FLOAT32
        return is_float32 and within_float32(self.codebooks.reshape(-1, self.codebooks.shape[2]))

    @derived
    def _searches(self) -> "dict[DType, tuple[Centres, ...]]":
        return {}

    def encode(self, X: Rows, kernels: Kernels, n_threads: int | None) -> Array:
        """Return the rows' codes, as the kernels of one precision find them."""
        searches = self._searches.get(kernels.dtype)
        if searches is None:
            searches = self._searches[kernels.dtype] = tuple(map(kernels.Centres, self.codebooks))

        def encode_block(rows: Rows, codes: Array) -> None:
            kernels.write_product_codes(searches, rows, codes)

        n_subvectors, n_codes, _ = self.codebooks.shape
        codes = np.empty((X.shape[0], n_subvectors), np.uint8)
        Block(X, n_threads=n_threads).fill(encode_block, codes, cost=row_cost(X, n_codes))
        return codes


@estimator
class ProductQuantizer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[QuantizerState]
):
    """Compress rows to one byte for each run of columns, by k-means within each run.

    Parameters
    ----------
    n_subvectors : int
        The number of equal runs that the columns are cut into, and so the bytes for each row. It
        must divide the number of columns.
    n_codes : int, default=256
        The codewords in each run's codebook, at most 256.
    random_state : int or RandomState, default=None
        The seed of all random draws.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    codebooks_ : ndarray of shape (n_subvectors, n_codes, n_features // n_subvectors)
        The codewords, in the shape and order of faiss. They are float32 if that holds X exactly,
        and otherwise float64.

    References
    ----------
    Jégou, H., Douze, M. and Schmid, C. (2011). Product quantization for nearest neighbor search.
    IEEE Transactions on Pattern Analysis and Machine Intelligence, 33(1).

    Examples
    --------
    Each half of these rows has only two values, so two codes restore it exactly.

    >>> from fastbayes import ProductQuantizer
    >>> X = [[0, 1, 5, 5], [0, 1, 7, 8], [2, 2, 5, 5], [2, 2, 7, 8]]
    >>> model = ProductQuantizer(2, n_codes=2, random_state=0).fit(X)
    >>> codes = model.transform([[2, 2, 7, 8]])
    >>> codes.shape, codes.dtype.name
    ((1, 2), 'uint8')
    >>> model.inverse_transform(codes).tolist()
    [[2.0, 2.0, 7.0, 8.0]]
    """

    n_subvectors: Count = field(kw_only=False)
    n_codes: Annotated[int, integer(1, MAX_CODES + 1)] = field(default=MAX_CODES, kw_only=False)
    random_state: Seed = None
    n_threads: Count | None = None

    _state_type = QuantizerState

    codebooks_ = FittedAttribute[Array]("codebooks")
    _n_features_out = FittedAttribute[int](lambda state: len(state.codebooks))

    def fit(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the codebooks, from up to 512 random rows for each code.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, of which there must be at least `n_codes`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self
            The fitted quantizer.
        """
        with self._learning():
            reader = ArrayReader(type(self).__name__, takes_sparse=False)
            source, columns, _ = read_batch(reader, X, sample_weight, self.n_threads)
            if columns.count % self.n_subvectors:
                raise ValueError(
                    f"X has {columns.count} feature(s), which cannot be cut into "
                    f"n_subvectors={self.n_subvectors} equal runs."
                )
            check_enough_rows(source, self.n_codes, "n_codes")
            random = generator_for(self.random_state)
            codebooks = train_codebooks(source, self.n_subvectors, self.n_codes, random)
            self._state = QuantizerState(columns, codebooks)
        return self

    def transform(self, X: Data) -> Array:
        """Encode each run of columns as the index of its nearest codeword.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        codes : ndarray of shape (n_samples, n_subvectors)
            The codes, as uint8.
        """
        return self._transform(X)

    @lazy_on_dask
    def _transform(self, X: Data) -> Array:
        """Do the work of `transform`, without the wrapping of scikit-learn's `set_output`."""
        state = self._fitted()
        rows = read_rows(X, state.columns, type(self).__name__, takes_sparse=False)
        if state.suits_float32 and np.can_cast(rows.dtype, FLOAT32):
            with suppress(TooLargeError):  # the squares may still fit in float64
                return state.encode(rows, float32, self.n_threads)
        return state.encode(rows, float64, self.n_threads)

    @lazy_on_dask
    def inverse_transform(self, X: Data) -> Array:
        """Decode rows, by joining the codewords that their codes name.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_subvectors)
            The codes, as from `transform`.

        Returns
        -------
        rows : ndarray of shape (n_samples, n_features)
            The decoded rows, in the dtype of `codebooks_`.
        """
        codebooks = self._fitted().codebooks
        n_subvectors, n_codes, width = codebooks.shape
        codes = as_numbers(X)
        if codes.shape[1:] != (n_subvectors,):
            raise ValueError(f"Expected {n_subvectors} codes for each row, but got {codes.shape}.")
        is_whole = codes.dtype.kind in "iu" or (
            holds_numbers(codes.dtype) and (codes == np.trunc(codes)).all()
        )
        if not is_whole or (codes.size and not 0 <= codes.min() <= codes.max() < n_codes):
            raise ValueError(f"Codes must be whole numbers from 0 to {n_codes - 1}.")
        positions = codes.astype(np.intp) + n_codes * np.arange(n_subvectors)
        codewords = codebooks.reshape(-1, width).take(positions, axis=0)
        return codewords.reshape(len(codes), n_subvectors * width)

    def _answer_type(self, method: str, X: Data) -> tuple[tuple[int, ...], DType]:
        state = self._fitted()
        if method == "inverse_transform":
            return (state.columns.count,), state.codebooks.dtype
        return state.codebooks.shape[:1], np.dtype(np.uint8)

    def __sklearn_tags__(self) -> "Tags":
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags
