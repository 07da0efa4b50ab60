# What the core uses of CPython's API and of the compiler's built-in functions.
#
# Cython has declarations of its own for most of these, but reading them would slow the build of every module.

from libc.stdint cimport int64_t, uint64_t


cdef extern from "Python.h":
    ctypedef struct PyObject

    const int PY_VERSION_HEX
    const int Py_EQ

    Py_ssize_t Py_REFCNT(object obj)
    void Py_INCREF(object obj)
    int PyObject_RichCompareBool(object one, object other, int operator) except -1
    int PyErr_CheckSignals() except -1
    long long PyLong_AsLongLongAndOverflow(object number, int* overflow) except? -1

    double PyOS_string_to_double(const char* text, char** end, PyObject* overflow) except? -1.0

    char* PyBytes_AS_STRING(object data)
    Py_ssize_t PyBytes_GET_SIZE(object data)
    bytes PyBytes_FromStringAndSize(const char* data, Py_ssize_t size)

    object PyUnicode_New(Py_ssize_t size, Py_UCS4 widest)
    object PyUnicode_DecodeUTF8(const char* data, Py_ssize_t size, const char* errors)
    object PyUnicode_Substring(object text, Py_ssize_t start, Py_ssize_t end)
    bint PyUnicode_IS_ASCII(object text)
    int PyUnicode_KIND(object text)
    void* PyUnicode_DATA(object text)
    Py_UCS4 PyUnicode_READ(int kind, void* data, Py_ssize_t index)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)

    tuple PyTuple_New(Py_ssize_t size)
    Py_ssize_t PyTuple_GET_SIZE(object items)
    PyObject* PyTuple_GET_ITEM(object items, Py_ssize_t index)
    void PyTuple_SET_ITEM(object items, Py_ssize_t index, object item)

    Py_ssize_t PyList_GET_SIZE(object items)
    PyObject* PyList_GET_ITEM(object items, Py_ssize_t index)

    PyObject** PySequence_Fast_ITEMS(object items)

    bint PyDict_Next(object items, Py_ssize_t* position, PyObject** name, PyObject** item)
    dict PyDict_Copy(object items)
    int PyDict_SetItem(object items, object name, object item) except -1


cdef extern from *:
    int lowest_bit "__builtin_ctzll"(uint64_t word)
    int leading_zeros "__builtin_clzll"(uint64_t word)
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t word)
    void prefetch "__builtin_prefetch"(const void* address)
    bint sum_overflows "__builtin_add_overflow"(int64_t one, int64_t other, int64_t* result)
    bint difference_overflows "__builtin_sub_overflow"(int64_t one, int64_t other, int64_t* result)
    bint product_overflows "__builtin_mul_overflow"(int64_t one, int64_t other, int64_t* result)
