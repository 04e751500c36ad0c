#include "profile/model/regression.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "profile/model/names.h"

namespace pack::profile {
namespace {

using Verdict = Judgement::Verdict;

constexpr size_t kMostGrowths = 8;
// Of what the largest grew by.
constexpr double kSmallestGrowth = 0.05;
// Of what the whole grew by.
constexpr double kMostOfGrowth = 2.0 / 3;

// A pass must rule out a growth of this much, or it would say nothing.
double clearly_over(double limit) {
  return limit + std::clamp(2 * limit, 5.0, 20.0);
}

// Any two programs have these in common.
bool starts_any_program(const std::string& name) {
  return has({"main", "_start", "_start_c", "libc_start_main_stage2", "start_thread", "start",
              "clone", "clone3", "__clone", "__clone3"},
             name) ||
         name.starts_with("__libc_start");
}

// Whether most of one side's cost, at least, is in code that the other side ran too. One side is
// enough, since a regression can be new code that dwarfs the old.
bool run_the_same_code(const Summary& summary) {
  std::vector<bool> is_shared(summary.functions.size());
  for (const auto& [function, self, total] : summary.by_function()) {
    is_shared[static_cast<size_t>(function - summary.functions.data())] =
        total.samples > 0 && total.samples_before > 0;
  }
  Counts familiar;
  for (const auto& [stack, counts] : summary.stacks) {
    Summary::Stack telling = stack;
    std::erase_if(telling, [&](uint32_t index) {
      const ShownFunction& function = summary.functions[index];
      return function.kind != FrameKind::user || starts_any_program(function.name) ||
             is_runtime(function.object);
    });
    if (telling.empty()) telling.push_back(stack.back());
    if (std::ranges::any_of(telling, [&](uint32_t index) { return is_shared[index]; }))
      familiar += counts;
  }
  return std::max(summary.share(familiar), summary.share_before(familiar)) >= 50;
}

std::optional<Fault> why_unlike(const Summary& summary, const Sampling& later,
                                const Sampling& earlier) {
  const Profile& now = summary.profile;
  const Profile& before = *summary.before;
  if (now.event != before.event) {
    return Fault{fmt::format("the recordings are too unlike: one counts {} and the other {}",
                             now.event, before.event),
                 "record both with the same event, on the same kind of machine"};
  }
  if (later.arch && earlier.arch && later.arch != earlier.arch) {
    return Fault{fmt::format("the recordings are too unlike: one is of {} and the other of {}",
                             to_string(*later.arch), to_string(*earlier.arch)),
                 "record both on the same kind of machine"};
  }
  // This also tells emulation from KVM.
  if ((now.counts_time || contains(now.event, "cycles")) && !later.processor.empty() &&
      !earlier.processor.empty() && later.processor != earlier.processor) {
    return Fault{fmt::format("the recordings are too unlike: one ran on {} and the other on {}",
                             later.processor, earlier.processor),
                 "record both in one job, or with PACK_ACCEL=tcg under QEMU's -icount"};
  }
  if (now.view != View::cpu && (later.has_lost_switches || earlier.has_lost_switches)) {
    return Fault{fmt::format("{} lacks some switches of threads, so its waits are not known",
                             later.has_lost_switches ? now.name : before.name),
                 "record it again, with a faster way out"};
  }
  if (later.is_cut_short || earlier.is_cut_short) {
    return Fault{fmt::format("{} is cut short, so its cost is not known",
                             later.is_cut_short ? now.name : before.name),
                 "record it again"};
  }
  if (later.lacks_processors || earlier.lacks_processors) {
    return Fault{fmt::format("{} lacks a processor, so its cost is not known",
                             later.lacks_processors ? now.name : before.name),
                 "start the recording once all processors are online"};
  }
  if (!run_the_same_code(summary)) {
    return Fault{
        "the recordings are too unlike: most of each one's cost is in code that the other never "
        "ran",
        "record the same work twice, and give --symbols for both builds"};
  }
  return std::nullopt;
}

Fault largest_doubt(const CostRatio& costs, const Summary& summary) {
  if (costs.losses > std::max(costs.chance, costs.stalls)) {
    return {"too many samples were lost", "record at a lower frequency, or with a larger buffer"};
  }
  if (costs.stalls > costs.chance) {
    return {"the samples came too unevenly, as they do in a guest whose host is busy",
            summary.profile.view == View::cpu
                ? "record with -F 1999 or more, on a quieter host, or under QEMU's -icount"
                : "record on a quieter host, or under QEMU's -icount"};
  }
  if (summary.profile.view != View::cpu)
    return {"the recordings are too short", "record more work"};
  return {fmt::format("the recordings are too short, with {} and {}", summary.total.samples_before,
                      count_of(summary.total.samples, "sample")),
          "record more work, or at a higher frequency"};
}

std::vector<Judgement::Growth> growths_in(const Summary& summary, const CostRatio& costs) {
  std::map<std::pair<std::string, std::string>, Counts> by_place;
  for (const auto& [stack, counts] : summary.stacks) {
    const ShownFunction& last = summary.functions[stack.back()];
    by_place[{summary.place_of(stack), last.state == ThreadState::running ? last.object : ""}] +=
        counts;
  }
  std::vector<Judgement::Growth> growths;
  for (const auto& [place, counts] : by_place) {
    const double before = static_cast<double>(counts.weight_before) * costs.before.correction;
    const double after = static_cast<double>(counts.weight) * costs.after.correction;
    if (after <= before) continue;
    // Which function a sample falls in is chance, however well the sum is known.
    const auto variance = [](double sum, uint64_t samples) {
      return samples > 0 ? sum * sum / static_cast<double>(samples) : 0;
    };
    const double noise = place.second.empty()
                             ? std::hypot(costs.before.noise, costs.after.noise)
                             : kDeviations * std::sqrt(variance(before, counts.samples_before) +
                                                       variance(after, counts.samples));
    growths.push_back({place.first, place.second, before, after, after - before > noise});
  }
  const auto size = [](const Judgement::Growth& one) { return one.after - one.before; };
  std::ranges::stable_sort(growths, std::greater(), size);
  growths.resize(std::min(growths.size(), kMostGrowths));
  while (!growths.empty() && size(growths.back()) < kSmallestGrowth * size(growths[0]))
    growths.pop_back();
  return growths;
}

// What grew itself is often a leaf such as memcmp, and the change is in one of its callers.
Strings path_of_growth(const Summary& summary, const CostRatio& costs) {
  const auto growth_of = [&](const Counts& counts) {
    return static_cast<double>(counts.weight) * costs.after.correction -
           static_cast<double>(counts.weight_before) * costs.before.correction;
  };
  const double least = kMostOfGrowth * growth_of(summary.total);
  if (least <= 0) return {};
  const std::vector<CallNode> tree = summary.call_tree();
  std::vector<CallNode> path;
  // Each round picks the callee that grew most, and then looks only at the calls under it.
  for (auto first = tree.begin();;) {
    auto most = tree.end();
    for (auto node = first; node != tree.end() && node->depth >= path.size(); ++node) {
      if (node->depth > path.size() || growth_of(node->total) < least) continue;
      if (most == tree.end() || growth_of(node->total) > growth_of(most->total)) most = node;
    }
    if (most == tree.end()) break;
    path.push_back(*most);
    first = most + 1;
  }
  Strings names;
  bool is_telling = false;
  for (const CallNode& node : path) {
    const ShownFunction& function = summary.functions[node.function];
    if (node.depth == 0 || (starts_any_program(function.name) && function.name != "main")) continue;
    is_telling = is_telling || function.name != "main";
    names.push_back(function.name);
  }
  return is_telling ? names : Strings();
}

}  // namespace

Judgement judge(const Summary& summary, const Sampling& later, const Sampling& earlier,
                double limit) {
  const CostRatio costs = compare_costs(summary.profile, later, *summary.before, earlier);
  Judgement judgement{.limit = limit, .costs = costs};
  if (const std::optional<Fault> unlike = why_unlike(summary, later, earlier)) {
    judgement.are_alike = false;
    judgement.obstacle = *unlike;
    return judgement;
  }
  const double doubt = costs.doubt();
  const double ratio = costs.after.value / costs.before.value;
  judgement.change = 100 * (ratio - 1);
  judgement.least_change = 100 * (ratio / std::exp(doubt) - 1);
  judgement.most_change = 100 * (ratio * std::exp(std::min(doubt, 10.0)) - 1);
  judgement.growths = growths_in(summary, costs);
  // The place of a wait is such a path already.
  if (summary.profile.view == View::cpu) judgement.path = path_of_growth(summary, costs);
  if (judgement.least_change > limit) {
    judgement.verdict = Verdict::failed;
  } else if (judgement.most_change >= clearly_over(limit)) {
    judgement.obstacle = largest_doubt(costs, summary);
  } else {
    judgement.verdict = judgement.change > limit ? Verdict::near_limit : Verdict::passed;
  }
  return judgement;
}

}  // namespace pack::profile
