#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "report/formats.h"

namespace pack {
namespace {

constexpr size_t kWidestName = 60;
constexpr size_t kMostShortfalls = 6;

struct Row {
  const Frame* frame = nullptr;
  Counts self{};
  Counts total{};
};

std::vector<Row> rows_of(const Profile& profile) {
  std::vector<Row> rows(profile.frames().size());
  std::vector<const Profile::Stack*> counted_for(rows.size());
  for (const auto& [stack, counts] : profile.stacks()) {
    rows[stack.back()].self += counts;
    for (size_t i = 1; i < stack.size(); ++i) {
      rows[stack[i]].frame = &profile.frames()[stack[i]];
      // A recursive function counts once.
      if (std::exchange(counted_for[stack[i]], &stack) != &stack) rows[stack[i]].total += counts;
    }
  }
  std::erase_if(rows, [](const Row& row) { return row.frame == nullptr; });
  return rows;
}

double change_of(const Counts& part, const Counts& whole) {
  return percent(part.samples, whole.samples) - percent(part.samples_before, whole.samples_before);
}

std::string label_of(const Frame& frame) {
  return printable(frame.name) + (frame.is_inlined ? " (inlined)" : "");
}

std::string table_of(const Profile& profile, size_t top) {
  const Counts& all = profile.total();
  std::vector<Row> rows = rows_of(profile);
  const auto heat = [&](const Counts& counts) {
    return profile.is_comparison() ? std::abs(change_of(counts, all))
                                   : percent(counts.samples, all.samples);
  };
  std::ranges::sort(rows, [&](const Row& a, const Row& b) {
    return std::tuple(heat(b.self), heat(b.total), a.frame->name, a.frame->object) <
           std::tuple(heat(a.self), heat(a.total), b.frame->name, b.frame->object);
  });
  const size_t left_out = rows.size() - std::min(top, rows.size());
  rows.resize(rows.size() - left_out);
  size_t width = 8;
  for (const Row& row : rows) {
    width = std::clamp(label_of(*row.frame).size(), width, kWidestName);
  }

  std::string text = fmt::format("{:>7} {:>8} {:>7} {:>8}  {:<{}}  in\n", "self",
                                 profile.is_comparison() ? "change" : "samples", "total",
                                 profile.is_comparison() ? "change" : "samples", "function", width);
  const auto columns = [&](const Counts& counts) {
    return fmt::format("{:6.1f}% {:>8}", percent(counts.samples, all.samples),
                       profile.is_comparison() ? fmt::format("{:+.1f}", change_of(counts, all))
                                               : std::to_string(counts.samples));
  };
  for (const Row& row : rows) {
    text += fmt::format("{} {}  {:<{}}  {}\n", columns(row.self), columns(row.total),
                        label_of(*row.frame), width, printable(row.frame->object));
  }
  if (left_out > 0) text += fmt::format("and {} more, which --top shows\n", left_out);
  return text;
}

std::string shares_by_kind(const Profile& profile) {
  std::map<FrameKind, uint64_t> samples;
  for (const auto& [stack, counts] : profile.stacks()) {
    if (counts.samples > 0) samples[profile.frames()[stack.back()].kind] += counts.samples;
  }
  const bool has_guest =
      samples.contains(FrameKind::guest_kernel) || samples.contains(FrameKind::guest_user);
  Strings shares;
  for (const auto& [kind, count] : samples) {
    shares.push_back(fmt::format("{:.1f}% {}{}", percent(count, profile.total().samples),
                                 has_guest && kind <= FrameKind::kernel ? "host " : "",
                                 to_string(kind)));
  }
  return join(shares, ", ");
}

std::string hottest_stack(const Profile& profile) {
  const auto& [stack, counts] = *std::ranges::max_element(
      profile.stacks(), {}, [](const auto& entry) { return entry.second.samples; });
  std::string text =
      fmt::format("The hottest stack, in {}, has {}:\n", printable(profile.frames()[stack[0]].name),
                  count_of(counts.samples, "sample"));
  for (size_t i = 1; i < stack.size(); ++i) {
    const Frame& frame = profile.frames()[stack[i]];
    text += fmt::format("  {:<44}  {}\n", label_of(frame), printable(frame.object));
  }
  return text;
}

// Rounding must not make a few samples none, or nearly all of them all.
std::string share(uint64_t part, uint64_t whole) {
  if (part > 0 && percent(part, whole) < 0.1) return "<0.1%";
  return fmt::format("{:.1f}%", std::min(percent(part, whole), part < whole ? 99.9 : 100));
}

}  // namespace

std::string text_report(const Profile& profile, size_t top) {
  return fmt::format("{}\n{}\n\n{}\n{}", profile.headline(), shares_by_kind(profile),
                     table_of(profile, top), hottest_stack(profile));
}

std::string quality_report(const Profile& profile) {
  const Quality& quality = profile.quality;
  const uint64_t all = profile.total().samples;
  std::string text =
      fmt::format("{} of {} ({}) are fully unwound and named", quality.unwound_and_named,
                  count_of(all, "sample"), share(quality.unwound_and_named, all));
  if (quality.unwound != quality.unwound_and_named) {
    text += fmt::format("; {} are fully unwound", share(quality.unwound, all));
  }
  text += ".\n";
  uint64_t others = 0;
  for (size_t i = 0; i < quality.shortfalls.size(); ++i) {
    const auto& [samples, cause, cure] = quality.shortfalls[i];
    if (i >= kMostShortfalls) {
      others += samples;
      continue;
    }
    text += fmt::format("{:>7}  {}\n         {}\n", share(samples, all), printable(cause), cure);
  }
  if (others > 0) {
    text += fmt::format("{:>7}  {}\n", share(others, all),
                        count_of(quality.shortfalls.size() - kMostShortfalls, "rarer cause"));
  }
  if (quality.inferred > 0) {
    text +=
        fmt::format("{} in {} of the samples were inferred from code that has no unwind tables.\n",
                    count_of(quality.inferred_frames, "frame"), share(quality.inferred, all));
  }
  if (quality.lost > 0) {
    text += fmt::format(
        "The kernel lost {}, which perf did not read in time: record at a lower frequency, or with "
        "a larger buffer (perf record -m).\n",
        count_of(quality.lost, "sample"));
  }
  return text;
}

}  // namespace pack
