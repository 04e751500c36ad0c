#pragma once

#include <cstddef>
#include <functional>

namespace pack::inline base {

// How many threads and child processes may work at once. Default: the usable cores.
unsigned jobs();
void set_jobs(unsigned count);

// Calls `work` for 0 to count - 1. If calls throw, the one with the lowest index is rethrown, so
// that the error does not depend on timing. A loop inside another starts threads of its own.
void parallel_for(size_t count, const std::function<void(size_t)>& work);

// Like parallel_for, but each `produce` is followed by its `consume`, and those run one at a time
// and in order. Only a few items are ever produced but not yet consumed.
void parallel_in_order(size_t count, const std::function<void(size_t)>& produce,
                       const std::function<void(size_t)>& consume);

}  // namespace pack::inline base
