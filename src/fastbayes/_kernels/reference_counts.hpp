// Cython drops a reference at almost every line, and again on every path that raises an exception.
// Python's inline macros for that took a tenth of the compiler's time, and no hot loop uses them.
// So they become calls of the function that does the same.
#pragma once

#include <Python.h>

#undef Py_DECREF
#undef Py_XDECREF
#define Py_DECREF(object) Py_DecRef((PyObject*)(object))
#define Py_XDECREF(object) Py_DecRef((PyObject*)(object))
