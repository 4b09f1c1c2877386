#pragma once

#include <vector>

#include "capture/python/walker.h"

namespace unpin {

/// Memory that a storage uses but did not allocate, as after `torch.from_numpy`.
struct Loan {
  Buffer buffer;                 // as the borrower sees it
  NodeId lender = NodeId::None;  // what the borrower keeps alive for it, if that is known
};

/// Counts lent memory once, on the node that really owns it, and points the borrowers' tensors
/// there. Freeing a borrower then frees nothing while the owner lives.
void settle_loans(python::Walker& walker, std::vector<Loan> loans);

}  // namespace unpin
