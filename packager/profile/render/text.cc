#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/text.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

constexpr size_t kWidestName = 60;
constexpr size_t kMostShortfalls = 6;
constexpr size_t kMostWaits = 10;

using Row = FunctionCounts;

std::string label_of(const Summary::Function& function) {
  return printable(function.name) + (function.is_inlined ? " (inlined)" : "");
}

std::string table_of(const Summary& summary, size_t top) {
  std::vector<Row> rows = summary.by_function();
  const auto heat = [&](const Counts& counts) {
    return summary.is_comparison() ? std::abs(summary.change(counts)) : summary.share(counts);
  };
  std::ranges::sort(rows, [&](const Row& a, const Row& b) {
    return std::tuple(heat(b.self), heat(b.total), a.function->name, a.function->object) <
           std::tuple(heat(a.self), heat(a.total), b.function->name, b.function->object);
  });
  const size_t left_out = rows.size() - std::min(top, rows.size());
  rows.resize(rows.size() - left_out);
  size_t width = 8;
  for (const Row& row : rows) {
    width = std::clamp(label_of(*row.function).size(), width, kWidestName);
  }

  const bool counts_samples = summary.profile.view == View::cpu;
  const char* const title = summary.is_comparison() ? "change"
                            : counts_samples        ? "samples"
                                                    : "time";
  std::string text = fmt::format("{:>7} {:>8} {:>7} {:>8}  {:<{}}  in\n", "self", title, "total",
                                 title, "function", width);
  const auto columns = [&](const Counts& counts) {
    return fmt::format("{:6.1f}% {:>8}", summary.share(counts),
                       summary.is_comparison() ? fmt::format("{:+.1f}", summary.change(counts))
                       : counts_samples        ? std::to_string(counts.samples)
                                               : summary.describe(counts));
  };
  for (const Row& row : rows) {
    text += fmt::format("{} {}  {:<{}}  {}\n", columns(row.self), columns(row.total),
                        label_of(*row.function), width, printable(row.function->object));
  }
  if (left_out > 0) text += fmt::format("and {} more, which --top shows\n", left_out);
  return text;
}

std::string shares_by_kind(const Summary& summary) {
  std::map<FrameKind, Counts> by_kind;
  std::map<ThreadState, Counts> waits;
  for (const auto& [stack, counts] : summary.stacks) {
    const Summary::Function& last = summary.functions[stack.back()];
    if (counts.samples == 0) continue;
    (last.state == ThreadState::running ? by_kind[last.kind] : waits[last.state]) += counts;
  }
  const bool has_guest =
      by_kind.contains(FrameKind::guest_kernel) || by_kind.contains(FrameKind::guest_user);
  Strings shares;
  for (const auto& [kind, counts] : by_kind) {
    shares.push_back(fmt::format("{:.1f}% {}{}", summary.share(counts),
                                 has_guest && kind <= FrameKind::kernel ? "host " : "",
                                 to_string(kind)));
  }
  for (const auto& [state, counts] : waits) {
    shares.push_back(fmt::format("{:.1f}% {}", summary.share(counts), to_string(state)));
  }
  return join(shares, ", ");
}

// The table of functions says little of waits, since all their stacks end in the scheduler.
std::string longest_waits(const Summary& summary) {
  using Place = std::pair<std::string, std::string>;
  std::map<Place, Counts> by_place;
  for (const auto& [stack, counts] : summary.stacks) {
    if (counts.samples == 0 || summary.functions[stack.back()].state == ThreadState::running)
      continue;
    by_place[{printable(summary.functions[stack[0]].name), summary.place_of(stack)}] += counts;
  }
  if (by_place.empty()) return "";
  std::vector<std::pair<Place, Counts>> rows(by_place.begin(), by_place.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.weight; });
  std::string text = "Where threads waited longest:\n";
  for (const auto& [place, counts] : std::span(rows).first(std::min(rows.size(), kMostWaits))) {
    text += fmt::format("{:6.1f}% {:>8}  {:<15}  {}\n", summary.share(counts),
                        summary.describe(counts), place.first, place.second);
  }
  return text + "\n";
}

std::string hottest_stack(const Summary& summary) {
  if (summary.stacks.empty()) return "";
  const auto& [stack, counts] = *std::ranges::max_element(
      summary.stacks, {}, [](const auto& entry) { return entry.second.weight; });
  std::string text = fmt::format(
      "The hottest stack, in {}, has {}:\n", printable(summary.functions[stack[0]].name),
      summary.profile.view == View::cpu ? count_of(counts.samples, "sample")
                                        : summary.describe(counts));
  for (size_t i = 1; i < stack.size(); ++i) {
    const Summary::Function& function = summary.functions[stack[i]];
    text += fmt::format("  {:<44}  {}\n", label_of(function), printable(function.object));
  }
  return text;
}

// Rounding must not make a few samples none, or nearly all of them all.
std::string share(const Amount& part, const Amount& whole) {
  const double exact = percent(part.weight, whole.weight);
  if (part.weight > 0 && exact < 0.1) return "<0.1%";
  return fmt::format("{:.1f}%", std::min(exact, part.weight < whole.weight ? 99.9 : 100));
}

std::string what_is_left_out(const Quality& quality, Amount all) {
  std::string text;
  if (quality.idle.samples > 0) {
    text += fmt::format("The idle task had {} of all, and is left out; --idle brings it back.\n",
                        share(quality.idle, all += quality.idle));
  }
  Strings others;
  for (const auto& [event, samples] : quality.other_events) {
    others.push_back(fmt::format("{} ({})", printable(event), count_of(samples, "sample")));
  }
  if (!others.empty()) {
    text += fmt::format("The recording also has {}; --event picks another.\n",
                        join_some(others, kMostShortfalls));
  }
  return text;
}

}  // namespace

std::string text_report(const Summary& summary, size_t top) {
  return fmt::format("{}\n{}\n\n{}{}\n{}", summary.headline(), shares_by_kind(summary),
                     longest_waits(summary), table_of(summary, top), hottest_stack(summary));
}

std::string quality_report(const Profile& profile) {
  const Quality& quality = profile.quality;
  const Amount all = profile.total();
  std::string text =
      fmt::format("{} of {} ({}{}) are fully unwound and named", quality.unwound_and_named.samples,
                  count_of(all.samples, "sample"), share(quality.unwound_and_named, all),
                  unit_of(profile, nullptr) == "sample" ? "" : " by weight");
  if (quality.unwound != quality.unwound_and_named) {
    text += fmt::format("; {} are fully unwound", share(quality.unwound, all));
  }
  text += ".\n";
  const size_t shown = std::min(quality.shortfalls.size(), kMostShortfalls);
  for (const auto& [amount, cause, cure] : std::span(quality.shortfalls).first(shown)) {
    text += fmt::format("{:>7}  {}\n", share(amount, all), printable(cause));
    if (!cure.empty()) text += fmt::format("         {}\n", printable(cure));
  }
  if (shown < quality.shortfalls.size()) {
    text += fmt::format("         and {}, of at most {} each\n",
                        count_of(quality.shortfalls.size() - shown, "rarer cause"),
                        share(quality.shortfalls[shown].amount, all));
  }
  if (quality.inferred.samples > 0) {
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
  for (const Strings* sentences : {&quality.damage, &quality.remarks}) {
    for (const std::string& sentence : *sentences) text += printable(sentence) + "\n";
  }
  return text + what_is_left_out(quality, all);
}

}  // namespace pack::profile
