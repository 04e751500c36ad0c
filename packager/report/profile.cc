#include "report/profile.h"

#include <fmt/core.h>

#include <array>

#include "base/text.h"

namespace pack {

std::string to_string(FrameKind kind) {
  constexpr std::array kNames{"thread",     "user",         "kernel",
                              "guest user", "guest kernel", "hypervisor"};
  return kNames.at(static_cast<size_t>(kind));
}

Counts& Counts::operator+=(const Counts& other) {
  samples += other.samples;
  weight += other.weight;
  samples_before += other.samples_before;
  weight_before += other.weight_before;
  return *this;
}

uint32_t Profile::add_frame(const Frame& frame) {
  const auto [known, is_new] = frame_numbers_.try_emplace({frame.name, frame.object, frame.kind},
                                                          static_cast<uint32_t>(frames_.size()));
  if (is_new) frames_.push_back(frame);
  if (!frame.is_inlined) frames_[known->second].is_inlined = false;
  return known->second;
}

void Profile::add_stack(const Stack& stack, const Counts& counts) {
  stacks_[stack] += counts;
  total_ += counts;
}

void Profile::compare_with(const Profile& before) {
  name_before = before.name;
  std::vector<uint32_t> numbers;
  numbers.reserve(before.frames_.size());
  for (const Frame& frame : before.frames_) numbers.push_back(add_frame(frame));
  for (const auto& [theirs, counts] : before.stacks_) {
    Stack ours;
    for (const uint32_t frame : theirs) ours.push_back(numbers[frame]);
    add_stack(ours, {.samples_before = counts.samples, .weight_before = counts.weight});
  }
}

std::string Profile::headline() const {
  std::string text = fmt::format("{}: {} of {}", name, count_of(total_.samples, "sample"), event);
  if (duration_ns > 0)
    text += fmt::format(" over {:.2f} s", static_cast<double>(duration_ns) / 1e9);
  if (is_comparison()) {
    text += fmt::format(", against {} in {}", total_.samples_before, name_before);
  }
  return printable(text);
}

double percent(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : 100.0 * static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace pack
