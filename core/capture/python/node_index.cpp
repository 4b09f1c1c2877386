#include "capture/python/node_index.h"

#include <algorithm>

namespace unpin::python {

NodeIndex::Page& NodeIndex::add_page(Address address) {
  Page* page = arena_.make<Page>();
  pages_.set(address, page);
  return *page;
}

// A page has a few objects among other things, or is a pool with dozens.
void NodeIndex::grow(Page& page) {
  constexpr uint16_t kFew = 8, kDozens = 64;
  page.room = page.room == 0 ? kFew : std::max<uint16_t>(kDozens, 2 * page.room);
  auto* ids = arena_.make<NodeId>(page.room);
  std::copy_n(page.ids, page.count, ids);
  page.ids = ids;
}

}  // namespace unpin::python
