# distutils: language = c++
"""Keeps Python objects in a field, and in a vector that the collector does not see."""

from cpython.ref cimport Py_INCREF, PyObject
from libcpp.vector cimport vector


cdef class Keeper:
    cdef object field
    cdef vector[PyObject*] items

    def set(self, value):
        self.field = value

    def append(self, value):
        Py_INCREF(value)
        self.items.push_back(<PyObject*>value)
