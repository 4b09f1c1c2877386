#include "capture/python/readout.h"

namespace unpin::python {

void Readout::link(const Referent& target, LabelId label) {
  if (!target) return;
  switch (target.kind) {
    case Referent::Kind::Python: add(target.address, label, Reference::Kind::Python); break;
    case Referent::Kind::Guess: add(target.address, label, Reference::Kind::Guess); break;
    case Referent::Kind::Native:
      extend().natives.push_back(target);
      add(target.address, label, Reference::Kind::Native);
      break;
  }
}

void Readout::set_tensor(TensorReading tensor) {
  add_object(tensor.storage);
  extend().tensor = std::move(tensor);
}

void Readout::clear_extras() {
  has_extras_ = false;
  extras_.detail.reset();
  extras_.payload.reset();
  extras_.tensor.reset();
  extras_.natives.clear();
  extras_.undecoded.clear();
  extras_.buffers.clear();
  extras_.loans.clear();
  extras_.owner_changes.clear();
  extras_.aliases.clear();
}

}  // namespace unpin::python
