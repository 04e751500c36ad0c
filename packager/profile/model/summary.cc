#include "profile/model/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/bytes.h"
#include "base/text.h"
#include "profile/model/names.h"

namespace pack::profile {

namespace {

constexpr size_t kLongestChain = 4;

std::string amount_in(const Profile& profile) {
  const Amount all = profile.total();
  return profile.view == View::cpu ? count_of(all.samples, "sample")
                                   : human_time(static_cast<double>(all.weight));
}

}  // namespace

double percent(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : 100.0 * static_cast<double>(part) / static_cast<double>(whole);
}

std::string human_time(double nanoseconds) {
  if (nanoseconds == 0 || nanoseconds >= 999.5e6) return fmt::format("{:.2f} s", nanoseconds / 1e9);
  const bool is_long = nanoseconds >= 999.5e3;
  const double value = nanoseconds / (is_long ? 1e6 : 1e3);
  return fmt::format("{:.{}f} {}", value,
                     value < 9.995   ? 2
                     : value < 99.95 ? 1
                                     : 0,
                     is_long ? "ms" : "us");
}

std::string unit_of(const Profile& later, const Profile* earlier) {
  const uint64_t first = later.samples.empty() ? 0 : later.samples[0].weight;
  const bool all_weigh_the_same =
      later.all_weigh(first) && (earlier == nullptr || earlier->all_weigh(first));
  if (later.view == View::cpu && all_weigh_the_same) return "sample";
  return later.counts_time ? "nanosecond" : "event";
}

std::string headline_of(const Profile& later, const Profile* earlier) {
  const std::array subjects{later.event, std::string("waiting"), std::string("wall time")};
  std::string text = fmt::format("{}: {} of {}", later.name, amount_in(later),
                                 subjects.at(static_cast<size_t>(later.view)));
  if (later.view != View::cpu) {
    std::set<uint32_t> threads;
    for (const Profile::Sample& sample : later.samples)
      threads.insert(later.threads[sample.thread].tid);
    text += " in " + count_of(threads.size(), "thread");
  }
  if (later.duration_ns() > 0) {
    text += fmt::format(" over {:.2f} s", static_cast<double>(later.duration_ns()) / 1e9);
  }
  if (later.view == View::cpu && unit_of(later, nullptr) != "sample") {
    text += ", which stand for " + count_of(later.total().weight, unit_of(later, nullptr));
  }
  if (earlier != nullptr) {
    text += fmt::format(
        ", against {} in {}",
        later.view == View::cpu ? std::to_string(earlier->samples.size()) : amount_in(*earlier),
        earlier->name);
  }
  return printable(text);
}

Counts& Counts::operator+=(const Counts& other) {
  samples += other.samples;
  weight += other.weight;
  samples_before += other.samples_before;
  weight_before += other.weight_before;
  return *this;
}

Summary::Summary(const Profile& later, const Profile* earlier)
    : profile(later), before(earlier), is_weighted(unit_of(later, earlier) != "sample") {
  ShownStacks shown(functions);
  const auto add = [&](const Profile& source, uint64_t Counts::*samples, uint64_t Counts::*weight) {
    shown.turn_to(source);
    std::unordered_map<uint64_t, Counts*> known;
    for (const Profile::Sample& sample : source.samples) {
      Counts*& counts = known[shown.key_of(sample)];
      if (counts == nullptr) counts = &stacks[shown.functions_of(sample)];
      ++(counts->*samples);
      counts->*weight += sample.weight;
    }
  };
  add(later, &Counts::samples, &Counts::weight);
  if (earlier != nullptr) add(*earlier, &Counts::samples_before, &Counts::weight_before);
  for (const auto& [stack, counts] : stacks) total += counts;
}

std::string Summary::describe(const Counts& part) const {
  if (is_weighted && profile.counts_time) return human_time(static_cast<double>(part.weight));
  return count_of(count(part), is_weighted ? "event" : "sample");
}

std::vector<FunctionCounts> Summary::by_function() const {
  std::vector<FunctionCounts> rows(functions.size());
  std::vector<const Stack*> counted_for(rows.size());
  for (const auto& [stack, counts] : stacks) {
    rows[stack.back()].self += counts;
    for (size_t i = 1; i < stack.size(); ++i) {
      rows[stack[i]].function = &functions[stack[i]];
      if (std::exchange(counted_for[stack[i]], &stack) != &stack) rows[stack[i]].total += counts;
    }
  }
  std::erase_if(rows, [](const FunctionCounts& row) { return row.function == nullptr; });
  return rows;
}

std::string Summary::place_of(const Stack& stack) const {
  const Function& last = functions[stack.back()];
  if (last.state == ThreadState::running) return printable(last.name);
  // A kernel thread has no user code, so its own functions must do.
  const bool has_user_code = functions[stack[1]].kind == FrameKind::user;
  std::vector<const Function*> calls;
  for (size_t i = 1; i + 1 < stack.size(); ++i) {
    const Function& function = functions[stack[i]];
    const bool is_telling =
        has_user_code ? function.kind == FrameKind::user : !contains(function.name, "schedule");
    if (is_telling && !(function.is_inlined && is_runtime(function.object)))
      calls.push_back(&function);
  }
  // Of the C library's functions, only the one that the program called says anything.
  const auto own = std::find_if(calls.rbegin(), calls.rend(),
                                [](const Function* one) { return !is_runtime(one->object); });
  if (own != calls.rbegin() && own != calls.rend()) calls.erase(own.base() + 1, calls.end());
  Strings names;
  for (auto call = calls.rbegin(); call != calls.rend() && names.size() < kLongestChain; ++call) {
    if (!names.empty() && is_runtime((*call)->object)) break;
    names.insert(names.begin(), without_arguments((*call)->name));
  }
  return printable(trim(join(names, " > ") + " " + last.name));
}

std::vector<CallNode> Summary::call_tree() const {
  using Entry = std::pair<const Stack, Counts>;
  std::vector<const Entry*> sorted;
  sorted.reserve(stacks.size());
  for (const Entry& entry : stacks) sorted.push_back(&entry);
  std::ranges::sort(sorted, [&](const Entry* a, const Entry* b) {
    return ShownStacks::is_before(functions, a->first, b->first);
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
