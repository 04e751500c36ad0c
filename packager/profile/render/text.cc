#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "base/text.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

constexpr size_t kWidestName = 60;
constexpr size_t kMostShortfalls = 6;

struct Row {
  const Summary::Function* function = nullptr;
  Counts self{};
  Counts total{};
};

std::vector<Row> rows_of(const Summary& summary) {
  std::vector<Row> rows(summary.functions.size());
  std::vector<const Summary::Stack*> counted_for(rows.size());
  for (const auto& [stack, counts] : summary.stacks) {
    rows[stack.back()].self += counts;
    for (size_t i = 1; i < stack.size(); ++i) {
      rows[stack[i]].function = &summary.functions[stack[i]];
      // A recursive function counts once.
      if (std::exchange(counted_for[stack[i]], &stack) != &stack) rows[stack[i]].total += counts;
    }
  }
  std::erase_if(rows, [](const Row& row) { return row.function == nullptr; });
  return rows;
}

std::string label_of(const Summary::Function& function) {
  return printable(function.name) + (function.is_inlined ? " (inlined)" : "");
}

std::string table_of(const Summary& summary, size_t top) {
  std::vector<Row> rows = rows_of(summary);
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

  std::string text = fmt::format("{:>7} {:>8} {:>7} {:>8}  {:<{}}  in\n", "self",
                                 summary.is_comparison() ? "change" : "samples", "total",
                                 summary.is_comparison() ? "change" : "samples", "function", width);
  const auto columns = [&](const Counts& counts) {
    return fmt::format("{:6.1f}% {:>8}", summary.share(counts),
                       summary.is_comparison() ? fmt::format("{:+.1f}", summary.change(counts))
                                               : std::to_string(counts.samples));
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
  for (const auto& [stack, counts] : summary.stacks) {
    if (counts.samples > 0) by_kind[summary.functions[stack.back()].kind] += counts;
  }
  const bool has_guest =
      by_kind.contains(FrameKind::guest_kernel) || by_kind.contains(FrameKind::guest_user);
  Strings shares;
  for (const auto& [kind, counts] : by_kind) {
    shares.push_back(fmt::format("{:.1f}% {}{}", summary.share(counts),
                                 has_guest && kind <= FrameKind::kernel ? "host " : "",
                                 to_string(kind)));
  }
  return join(shares, ", ");
}

std::string hottest_stack(const Summary& summary) {
  const auto& [stack, counts] = *std::ranges::max_element(
      summary.stacks, {}, [](const auto& entry) { return entry.second.weight; });
  std::string text =
      fmt::format("The hottest stack, in {}, has {}:\n",
                  printable(summary.functions[stack[0]].name), count_of(counts.samples, "sample"));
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
  return fmt::format("{}\n{}\n\n{}\n{}", summary.headline(), shares_by_kind(summary),
                     table_of(summary, top), hottest_stack(summary));
}

std::string quality_report(const Profile& profile) {
  const Quality& quality = profile.quality;
  const Amount all = profile.total();
  std::string text =
      fmt::format("{} of {} ({}{}) are fully unwound and named", quality.unwound_and_named.samples,
                  count_of(all.samples, "sample"), share(quality.unwound_and_named, all),
                  profile.all_weigh(profile.samples[0].weight) ? "" : " by weight");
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
  return text + what_is_left_out(quality, all);
}

}  // namespace pack::profile
