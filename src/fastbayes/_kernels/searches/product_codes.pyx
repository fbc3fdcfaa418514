# Encodes rows by product quantisation: each run of columns gets the index of its nearest codeword.
#
# A tile of rows is read once for all the codebooks. A run of its columns is itself a tile, which
# the searches of searches/nearest.pyx take as it is.
#
# Needs rows/matrix, rows/memory, searches/nearest, searches/ranking.

cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, uint8_t


cdef void search_tile(
    Centres codebook, Matrix X, const real* tile, Py_ssize_t count, int32_t* labels, real* centred
) noexcept nogil:
    """Label the `count` rows of a tile. `centred` is scratch for a tile with one more column."""
    cdef Tile rows = Tile(NULL, 0, count)
    if codebook.d > DIRECT_WIDTH and count > LANES:
        codebook.centre(tile, centred)
        if not codebook.filter(centred, rows, labels, NULL):  # no row is in doubt
            return
    codebook.search_directly(X, tile, rows, labels, NULL)


def write_product_codes(tuple codebooks not None, values, cnp.ndarray out):
    """Write the rows' codes into `out`, which is uint8 of shape (n_rows, len(codebooks)).

    Each codebook is a `Centres` of up to 256 codewords, and all have the same width.
    """
    cdef Centres codebook = <Centres?>codebooks[0]
    cdef Py_ssize_t n_books = len(codebooks), width = codebook.d
    for codebook in codebooks:
        if codebook is None or codebook.d != width or codebook.k > 256:
            raise ValueError("The codebooks must have one width, and at most 256 codewords.")
    cdef Matrix X = new_matrix(values, n_books * width, False)
    cdef uint8_t* codes = <uint8_t*>writable_items(out, cnp.NPY_UINT8, X.n_rows * n_books)
    cdef Buffer tile = new_buffer(X.n_columns * ROWS), centred = codebook.new_scratch()
    cdef int32_t labels[ROWS]
    cdef Py_ssize_t first, count, book, i
    with nogil:
        for first in strided(0, X.n_rows, ROWS):
            count = min(<Py_ssize_t>ROWS, X.n_rows - first)
            X.read_tile(first, count, 0, X.n_columns, tile.data)
            for book in range(n_books):
                search_tile(
                    <Centres>item_of(<PyObject*>codebooks, book), X,
                    tile.data + book * width * ROWS, count, labels, centred.data,
                )
                for i in range(count):
                    codes[(first + i) * n_books + book] = <uint8_t>labels[i]
    X.check(0)
