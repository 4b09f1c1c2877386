// Embeds Python, runs its argument, keeps what `make()` returns, and waits with no frame running.
#include <Python.h>

PyObject* kept;

int main(int argc, char** argv) {
  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  PyConfig_SetString(&config, &config.home, HOME);
  if (argc != 2 || PyStatus_Exception(Py_InitializeFromConfig(&config))) return 1;
  if (PyRun_SimpleString(argv[1]) != 0) return 1;
  kept = PyObject_CallMethod(PyImport_AddModule("__main__"), "make", NULL);
  PyEval_SaveThread();
  puts("READY");
  fflush(stdout);
  return getchar() == EOF;
}
