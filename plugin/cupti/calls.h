#pragma once

#include <cupti.h>

#include <span>

#include "book.h"

namespace unpin::cupti {

/// One side of one call into the driver.
struct Call {
  Book& book;
  const CUpti_CallbackData& data;
  CUptiResult (*get_device)(CUcontext, uint32_t*);
};

struct Handler {
  CUpti_CallbackId id;
  void (*handle)(const Call&);
};

/// The driver's functions that acquire or release memory.
std::span<const Handler> handlers();

}  // namespace unpin::cupti
