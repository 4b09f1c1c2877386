// Several kinds of missing Py_DECREF, each marked LEAK, beside functions that count correctly.
#include <Python.h>

static PyObject* remembered;
static PyObject* shared;

static PyObject* keep_argument(PyObject* module, PyObject* argument) {
  Py_INCREF(argument);  // LEAK keep_argument
  Py_RETURN_NONE;
}

static PyObject* look_at(PyObject* module, PyObject* argument) {
  Py_INCREF(argument);
  const Py_ssize_t size = PyObject_Size(argument);
  Py_DECREF(argument);
  return size < 0 ? NULL : PyLong_FromSsize_t(size);
}

static void pin(PyObject* object) {
  Py_INCREF(object);  // LEAK pin
}

static PyObject* keep_in_helper(PyObject* module, PyObject* argument) {
  Py_INCREF(argument);
  pin(argument);
  Py_DECREF(argument);
  Py_INCREF(argument);
  return argument;
}

static PyObject* keep_first_item(PyObject* module, PyObject* sequence) {
  if (PySequence_GetItem(sequence, 0) == NULL) return NULL;  // LEAK keep_first_item
  Py_RETURN_NONE;
}

static PyObject* keep_values(PyObject* module, PyObject* mapping) {
  PyObject *key, *value;
  for (Py_ssize_t at = 0; PyDict_Next(mapping, &at, &key, &value);) Py_INCREF(value);  // LEAK
  Py_RETURN_NONE;
}

static PyObject* keep_payload(PyObject* module, PyObject* object) {
  if (PyObject_GetAttrString(object, "payload") == NULL) return NULL;  // LEAK
  Py_RETURN_NONE;
}

static PyObject* keep_on_error(PyObject* module, PyObject* arguments) {
  PyObject* object;
  int fails;
  if (!PyArg_ParseTuple(arguments, "Op", &object, &fails)) return NULL;
  Py_INCREF(object);  // LEAK keep_on_error
  if (fails) return PyErr_Format(PyExc_ValueError, "as asked");
  Py_DECREF(object);
  Py_RETURN_NONE;
}

static PyObject* keep_result(PyObject* module, PyObject* kind) {
  PyObject* result = PyObject_CallNoArgs(kind);
  Py_XINCREF(result);  // LEAK
  return result;
}

static PyObject* keep_shared(PyObject* module, PyObject* unused) {
  Py_INCREF(shared);  // LEAK keep_shared
  Py_RETURN_NONE;
}

static PyObject* keep_temporaries(PyObject* module, PyObject* unused) {
  long sum = 0;
  for (long number = 1000; number < 21000; ++number)
    sum += PyLong_AsLong(PyLong_FromLong(number));  // LEAK keep_temporaries
  return PyLong_FromLong(sum);
}

static PyObject* numbers(PyObject* module, PyObject* unused) {
  PyObject* list = PyList_New(20000);
  for (long at = 0; list != NULL && at < 20000; ++at)
    PyList_SET_ITEM(list, at, PyLong_FromLong(1000 + at));
  return list;
}

static PyObject* keep_items(PyObject* module, PyObject* list) {
  for (Py_ssize_t at = 0; at < PyList_Size(list); ++at) PySequence_GetItem(list, at);  // LEAK
  Py_RETURN_NONE;
}

static PyObject* wrap(PyObject* module, PyObject* argument) { return PyTuple_Pack(1, argument); }

static PyObject* remember(PyObject* module, PyObject* argument) {
  Py_INCREF(argument);
  Py_XSETREF(remembered, argument);
  Py_RETURN_NONE;
}

// For ctypes.
void keep_pointer(PyObject* object) {
  Py_INCREF(object);  // LEAK
}

// A Box owns its content, but keeps the pointer where no search finds it.
typedef struct {
  PyObject_HEAD
  uintptr_t inverted;
} Box;

static int box_init(PyObject* self, PyObject* arguments, PyObject* keywords) {
  PyObject* content = Py_None;
  if (!PyArg_ParseTuple(arguments, "|O", &content)) return -1;
  Py_INCREF(content);
  ((Box*)self)->inverted = ~(uintptr_t)content;
  return 0;
}

static void box_dealloc(PyObject* self) {
  if (((Box*)self)->inverted != 0) Py_DECREF((PyObject*)~((Box*)self)->inverted);
  Py_TYPE(self)->tp_free(self);
}

static PyObject* box_add(PyObject* left, PyObject* right) { return keep_argument(NULL, right); }
static PyObject* box_subscript(PyObject* self, PyObject* key) { return keep_argument(NULL, key); }
static PyObject* box_take(PyObject* self, PyObject* item) { return keep_argument(NULL, item); }

static PyObject* box_content(PyObject* self, void* closure) {
  PyObject* content = (PyObject*)~((Box*)self)->inverted;
  Py_INCREF(content);
  Py_INCREF(content);  // LEAK
  return content;
}

static PyNumberMethods box_number = {.nb_add = box_add};
static PyMappingMethods box_mapping = {.mp_subscript = box_subscript};
static PyMethodDef box_methods[] = {{"take", box_take, METH_O}, {NULL}};
static PyGetSetDef box_attributes[] = {{"content", box_content}, {NULL}};
static PyTypeObject box_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "careless.Box",
    .tp_basicsize = sizeof(Box),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = PyType_GenericNew,
    .tp_init = box_init,
    .tp_dealloc = box_dealloc,
    .tp_as_number = &box_number,
    .tp_as_mapping = &box_mapping,
    .tp_methods = box_methods,
    .tp_getset = box_attributes,
};

// A Holder points at its content, and forgets to release it when it dies.
typedef struct {
  PyObject_HEAD
  PyObject* content;
} Holder;

static int holder_init(PyObject* self, PyObject* arguments, PyObject* keywords) {
  if (!PyArg_ParseTuple(arguments, "O", &((Holder*)self)->content)) return -1;
  Py_INCREF(((Holder*)self)->content);  // LEAK
  return 0;
}

static PyTypeObject holder_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "careless.Holder",
    .tp_basicsize = sizeof(Holder),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = PyType_GenericNew,
    .tp_init = holder_init,
};

static PyMethodDef methods[] = {
    {"keep_argument", keep_argument, METH_O},
    {"look_at", look_at, METH_O},
    {"keep_in_helper", keep_in_helper, METH_O},
    {"keep_first_item", keep_first_item, METH_O},
    {"keep_values", keep_values, METH_O},
    {"keep_payload", keep_payload, METH_O},
    {"keep_on_error", keep_on_error, METH_VARARGS},
    {"keep_result", keep_result, METH_O},
    {"keep_shared", keep_shared, METH_NOARGS},
    {"keep_temporaries", keep_temporaries, METH_NOARGS},
    {"numbers", numbers, METH_NOARGS},
    {"keep_items", keep_items, METH_O},
    {"wrap", wrap, METH_O},
    {"remember", remember, METH_O},
    {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "careless", NULL, -1, methods};

PyMODINIT_FUNC PyInit_careless(void) {
  shared = PySet_New(NULL);
  if (shared == NULL) return NULL;
  PyObject* module = PyModule_Create(&definition);
  if (module == NULL || PyModule_AddType(module, &box_type) < 0 ||
      PyModule_AddType(module, &holder_type) < 0)
    return NULL;
#ifdef Py_GIL_DISABLED
  PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  return module;
}
