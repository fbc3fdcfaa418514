# Splits a word into its runs of characters, which let related and misspelt words share evidence.
#
# The word has a space on either side, so a run can tell a prefix or a suffix.
#
# Needs words/bags, words/folding, words/vocabulary.

cimport cython

cdef enum:
    SHORTEST_RUN = 3
    LONGEST_RUN = 4  # runs of 5 took a tenth more time, and gained under 0.001 in accuracy


@cython.final
cdef class RunSplitter:
    """Reusable buffers for the runs of one word at a time."""

    cdef vector[uint8_t] letters  # the word between its spaces
    cdef vector[Py_ssize_t] starts  # of each character in `letters`, and then their end
    cdef vector[Term] runs

    cdef Py_ssize_t split(self, const Term* word) except -1 nogil:
        """Fill `runs` from a word, and return how many there are."""
        cdef Py_ssize_t i, length, position = 0, n_characters = 0, n_runs = 0
        cdef Py_ssize_t size = word.length + 2
        if self.starts.size() <= <size_t>size:
            self.letters.resize(size + SLACK)
            self.starts.resize(size + 1)
            self.runs.resize((LONGEST_RUN - SHORTEST_RUN + 1) * size)
        cdef uint8_t* letters = self.letters.data()
        cdef Py_ssize_t* starts = self.starts.data()
        letters[0] = letters[size - 1] = c" "
        memcpy(letters + 1, word.start, word.length)
        while position < size:
            starts[n_characters] = position
            position += first_character_size(letters + position)
            n_characters += 1
        starts[n_characters] = size
        for length in range(SHORTEST_RUN, LONGEST_RUN + 1):
            for i in range(n_characters - length + 1):
                set_term(&self.runs[n_runs], letters + starts[i], starts[i + length] - starts[i])
                n_runs += 1
        return n_runs


def count_runs(Vocabulary words not None):
    """Count the runs of each word. The results are as from `count_terms`, with a row for each."""
    cdef RunSplitter splitter = RunSplitter()
    cdef BagCollector collector = BagCollector()
    cdef Py_ssize_t number, n_runs
    cdef Term word
    with nogil:
        for number in range(words.size()):
            words.read_term(number, &word)
            n_runs = splitter.split(&word)
            collector.add(splitter.runs.data(), n_runs)
    return collector.results()
