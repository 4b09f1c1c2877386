// Keeps Python objects in C++, through nanobind if NANOBIND is defined and otherwise pybind11.
#ifdef NANOBIND
#include <nanobind/nanobind.h>
namespace py = nanobind;
#define MODULE NB_MODULE
#else
#include <pybind11/pybind11.h>
namespace py = pybind11;
#define MODULE PYBIND11_MODULE
#endif

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

namespace demo {

struct Store {
  virtual ~Store() = default;
  std::unordered_map<int, py::object> by_number;
};

struct Keeper {
  py::object field;
  std::vector<py::object> items;
  std::map<int, py::object> ordered;
  std::shared_ptr<Store> store = std::make_shared<Store>();
};

std::deque<PyObject*> everything;

}  // namespace demo

MODULE(holders, module) {
  using demo::Keeper;
  py::class_<Keeper>(module, "Keeper")
      .def(py::init<>())
      .def("set", [](Keeper& self, py::object value) { self.field = value; })
      .def("append", [](Keeper& self, py::object value) { self.items.push_back(value); })
      .def("insert", [](Keeper& self, int key, py::object value) { self.ordered[key] = value; })
      .def("store", [](Keeper& self, int key, py::object value) { self.store->by_number[key] = value; })
      .def("share", [](Keeper& self, Keeper& other) { self.store = other.store; });
  module.def("keep", [](py::object value) { demo::everything.push_back(value.release().ptr()); });
}
