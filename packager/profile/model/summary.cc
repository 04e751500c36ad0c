#include "profile/model/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "profile/model/interner.h"

namespace pack::profile {

std::string to_string(FrameKind kind) {
  constexpr std::array kNames{"thread",     "user",         "kernel",
                              "guest user", "guest kernel", "hypervisor"};
  return kNames.at(static_cast<size_t>(kind));
}

double percent(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : 100.0 * static_cast<double>(part) / static_cast<double>(whole);
}

Counts& Counts::operator+=(const Counts& other) {
  samples += other.samples;
  weight += other.weight;
  samples_before += other.samples_before;
  weight_before += other.weight_before;
  return *this;
}

Summary::Summary(const Profile& later, const Profile* earlier)
    : profile(later),
      before(earlier),
      is_weighted(!later.all_weigh(later.samples[0].weight) ||
                  (earlier != nullptr && !earlier->all_weigh(later.samples[0].weight))) {
  Interner interner(functions);
  const auto index_of = [&](const Profile::Function& function, bool is_inlined = false) {
    const uint32_t index = interner.index_of(
        {function}, hash_of_items(function.name) + hash_of_items(function.object) * 3);
    if (!is_inlined) functions[index].is_inlined = false;
    return index;
  };
  const auto add = [&](const Profile& source, uint64_t Counts::*samples, uint64_t Counts::*weight) {
    std::vector<uint32_t> of_frame(source.frames.size());
    std::ranges::transform(source.frames, of_frame.begin(), [&](const Profile::Frame& frame) {
      return index_of(source.functions[frame.function], frame.is_inlined);
    });
    std::vector<uint32_t> of_thread(source.threads.size());
    std::ranges::transform(source.threads, of_thread.begin(), [&](const Profile::Thread& thread) {
      return index_of({thread.name, "", FrameKind::thread});
    });
    // By a thread's name and a stack of frames, so that each such pair is translated once.
    std::unordered_map<uint64_t, Counts*> known;
    for (const Profile::Sample& sample : source.samples) {
      Counts*& counts = known[uint64_t{of_thread[sample.thread]} << 32 | sample.stack];
      if (counts == nullptr) {
        const Profile::Stack& frames = source.stacks[sample.stack];
        Stack stack{of_thread[sample.thread]};
        if (functions[of_frame[frames.back()]].kind == FrameKind::guest_kernel) {
          stack.push_back(index_of({"[guest kernel]", "[guest kernel]", FrameKind::guest_kernel}));
        }
        for (const uint32_t frame : frames) stack.push_back(of_frame[frame]);
        counts = &stacks[stack];
      }
      ++(counts->*samples);
      counts->*weight += sample.weight;
    }
  };
  add(later, &Counts::samples, &Counts::weight);
  if (earlier != nullptr) add(*earlier, &Counts::samples_before, &Counts::weight_before);
  for (const auto& [stack, counts] : stacks) total += counts;
}

const char* Summary::unit() const {
  return !is_weighted ? "sample" : profile.counts_time ? "nanosecond" : "event";
}

std::string Summary::headline() const {
  std::string text =
      fmt::format("{}: {} of {}", profile.name, count_of(total.samples, "sample"), profile.event);
  if (profile.duration_ns() > 0) {
    text += fmt::format(" over {:.2f} s", static_cast<double>(profile.duration_ns()) / 1e9);
  }
  if (!profile.all_weigh(profile.samples[0].weight)) {
    text += fmt::format(", which stand for {}", count_of(total.weight, unit()));
  }
  if (is_comparison())
    text += fmt::format(", against {} in {}", total.samples_before, before->name);
  return printable(text);
}

std::vector<CallNode> Summary::call_tree() const {
  using Entry = std::pair<const Stack, Counts>;
  std::vector<const Entry*> sorted;
  sorted.reserve(stacks.size());
  for (const Entry& entry : stacks) sorted.push_back(&entry);
  std::ranges::sort(sorted, [&](const Entry* a, const Entry* b) {
    const auto [left, right] = std::ranges::mismatch(a->first, b->first);
    if (left == a->first.end() || right == b->first.end()) return right != b->first.end();
    return std::tie(functions[*left].name, *left) < std::tie(functions[*right].name, *right);
  });

  std::vector<CallNode> nodes;
  std::vector<size_t> path;
  for (const Entry* entry : sorted) {
    const auto& [stack, counts] = *entry;
    for (uint32_t depth = 0; depth < stack.size(); ++depth) {
      if (depth >= path.size() || nodes[path[depth]].function != stack[depth]) {
        path.resize(depth);
        path.push_back(nodes.size());
        nodes.push_back({stack[depth], depth});
      }
      nodes[path[depth]].total += counts;
    }
    nodes[path[stack.size() - 1]].self += counts;
  }
  return nodes;
}

}  // namespace pack::profile
