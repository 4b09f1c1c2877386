// A type whose instances get a field that points at their parent, in a call that no bytecode is in.
#include <Python.h>
#include <structmember.h>

typedef struct {
  PyObject_HEAD PyObject* parent;
} Child;

static int visit_child(Child* self, visitproc visit, void* arg) {
  Py_VISIT(self->parent);
  return 0;
}

static PyMemberDef members[] = {{"parent", T_OBJECT, offsetof(Child, parent), 0, NULL}, {NULL}};

static PyTypeObject child_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "family.Child",
    .tp_basicsize = sizeof(Child),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)visit_child,
    .tp_members = members,
};

static PyObject* adopt(PyObject* module, PyObject* parent) {
  Child* child = (Child*)PyType_GenericAlloc(&child_type, 0);
  if (child == NULL) return NULL;
  Py_INCREF(parent);
  child->parent = parent;
  return PyObject_SetAttrString(parent, "child", (PyObject*)child) < 0 ? NULL : (PyObject*)child;
}

static PyMethodDef functions[] = {{"adopt", adopt, METH_O, NULL}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "family", NULL, -1, functions};

PyMODINIT_FUNC PyInit_family(void) {
  PyObject* module = PyType_Ready(&child_type) < 0 ? NULL : PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
  if (module != NULL) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  return module;
}
