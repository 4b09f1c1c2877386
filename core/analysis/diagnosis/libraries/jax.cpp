#include <fmt/format.h>

#include "analysis/diagnosis/libraries/library.h"

// JAX: the caches of jax.jit.
namespace unpin::libraries {
namespace {

std::optional<Remedy> jax_remedy(const Edit& edit, const EdgeInFix& at) {
  if (edit.kind != EditKind::ClearCompilerCaches || edit.variable != kJaxCaches)
    return std::nullopt;
  const Snapshot& snapshot = at.snapshot;
  std::string kept = "the arrays that a jitted function closed over: pass them as arguments";
  // An object of the user's inside the caches can only have come as a static argument.
  for (const Trace& trace : at.finding.traces) {
    const auto users =
        std::find_if(std::ranges::find_if(trace.path, &Hop::is_cut), trace.path.end(),
                     [&](const Hop& hop) { return origin_of(snapshot, hop.to) == Origin::User; });
    if (users == trace.path.end() || snapshot.shape(users->to) != Shape::Object) continue;
    kept = fmt::format(
        "each static argument, here a {}, as part of a key: make only the plain values that are "
        "needed static, and pass arrays as ordinary arguments",
        class_name(snapshot, users->to));
  }
  return Remedy{
      edit.kind,
      fmt::format(
          "The caches are inside JAX. They keep {}. jax.clear_caches() frees what is there.",
          kept)};
}

/// A search cannot tell which of jaxlib's own structures belongs to which cache.
bool is_weak_cache(const Snapshot& snapshot, NodeId holder) {
  return snapshot.shape(holder) == Shape::Native ||
         std::ranges::any_of(
             std::array{"WeakrefLRUCache", "MultiWeakrefLRUCache", "WeakKeyWeakValueCache"},
             [&](std::string_view name) {
               return is_subclass(snapshot, snapshot.class_of[holder], "jaxlib", name);
             });
}

}  // namespace

const Library kJax{.remedy = jax_remedy, .may_follow_its_keys = is_weak_cache};

}  // namespace unpin::libraries
