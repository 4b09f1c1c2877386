// Measures nested lists. Unless FIXED is defined, it forgets to release each item that it gets.
#include <Python.h>

static Py_ssize_t count_leaves(PyObject* object) {
  if (!PyList_Check(object)) return 1;
  Py_ssize_t leaves = 0;
  for (Py_ssize_t index = 0; index < PySequence_Size(object); ++index) {
    PyObject* item = PySequence_GetItem(object, index);
    const int is_row = PyList_Check(item);
    leaves += count_leaves(item);
#ifdef FIXED
    Py_DECREF(item);
    (void)is_row;
#else
    if (!is_row) Py_DECREF(item);
#endif
  }
  return leaves;
}

static PyObject* leaves(PyObject* module, PyObject* rows) {
  (void)module;
  return PyLong_FromSsize_t(count_leaves(rows));
}

static PyMethodDef methods[] = {{"leaves", leaves, METH_O, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "shapes", NULL, -1, methods};

PyMODINIT_FUNC PyInit_shapes(void) { return PyModule_Create(&definition); }
