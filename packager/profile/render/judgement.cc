#include <fmt/core.h>

#include "base/text.h"
#include "profile/model/names.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

using Verdict = Judgement::Verdict;

constexpr double kSuspectFall = -80;

std::string amount_of(double cost, const Profile& profile) {
  return profile.counts_time ? human_time(cost) : count_of(static_cast<uint64_t>(cost), "event");
}

std::string calls_in(const Strings& path) {
  constexpr std::ptrdiff_t kAtEachEnd = 4;
  Strings names;
  for (const std::string& name : path) names.push_back(printable(without_arguments(name)));
  if (std::ssize(names) > 2 * kAtEachEnd + 1) {
    *names.erase(names.begin() + kAtEachEnd, names.end() - kAtEachEnd - 1) = "...";
  }
  return join(names, " > ");
}

}  // namespace

std::string verdict_of(const Judgement& judgement) {
  switch (judgement.verdict) {
    case Verdict::failed:
      return fmt::format("the cost grew by {:.1f}%, which is more than {}% beyond noise",
                         judgement.change, judgement.limit);
    case Verdict::near_limit:
      return fmt::format(
          "the cost grew by {:.1f}%, but noise may be what takes it over {}%\n  record more work "
          "to be sure",
          judgement.change, judgement.limit);
    case Verdict::passed:
      return fmt::format("the cost changed by {:+.1f}%, which is within the limit of {}%",
                         judgement.change, judgement.limit);
    default:
      return fmt::format("cannot judge the cost: {}\n  {}", printable(judgement.obstacle.cause),
                         judgement.obstacle.cure);
  }
}

std::string cost_report(const Summary& summary, const Judgement& judgement) {
  if (!judgement.are_alike) return "";
  const Profile& profile = summary.profile;
  std::string text =
      fmt::format("The cost went from {} to {}: {:+.1f}%, or with noise {:+.1f}% to {:+.1f}%.\n",
                  amount_of(judgement.costs.before.value, profile),
                  amount_of(judgement.costs.after.value, profile), judgement.change,
                  judgement.least_change, judgement.most_change);
  const double left_out =
      100 * (1 - std::min(judgement.costs.before.correction, judgement.costs.after.correction));
  if (left_out >= 0.5) {
    text += fmt::format(
        "That leaves out {:.0f}% of {}, since more of its samples came late, as they do when the "
        "machine stands still.\n",
        left_out,
        printable(judgement.costs.after.correction < 1 ? profile.name : summary.before->name));
  }
  if (judgement.verdict == Verdict::unknown) return text;
  if (judgement.change < kSuspectFall) {
    text += "So large a fall may mean that the later run did not do all its work.\n";
  }
  if (judgement.verdict != Verdict::passed && !judgement.path.empty()) {
    text += fmt::format("Most of the growth is under {}.\n", calls_in(judgement.path));
  }
  std::string rows;
  for (const auto& [place, object, before, after, is_beyond_noise] : judgement.growths) {
    if (!is_beyond_noise && judgement.verdict == Verdict::passed) continue;
    rows += fmt::format("{:>10}  {:<22}  {}{}{}\n", "+" + amount_of(after - before, profile),
                        amount_of(before, profile) + " to " + amount_of(after, profile), place,
                        object.empty() ? "" : " in " + printable(object),
                        is_beyond_noise ? "" : " (on its own, within noise)");
  }
  return rows.empty() ? text : text + "What grew most:\n" + rows;
}

GateAccount gate_account(const Summary& summary, const Judgement& judgement) {
  const std::string verdict = "Verdict: " + replace_all(verdict_of(judgement), "\n  ", "; ") + ".";
  const std::string costs = cost_report(summary, judgement);
  return {(costs.empty() ? "\n" : costs) + verdict,
          judgement.verdict == Verdict::passed ? "" : verdict};
}

Json json_of(const Judgement& judgement) {
  constexpr std::array kVerdicts{"passed", "near-limit", "failed", "unknown"};
  const auto if_alike = [&](double change) { return judgement.are_alike ? Json(change) : Json(); };
  Json grew = Json::array();
  for (const auto& [place, object, before, after, is_beyond_noise] : judgement.growths) {
    grew.push(Json::object({{"name", place},
                            {"object", Json::text_or_null(object)},
                            {"before", before},
                            {"after", after},
                            {"beyond_noise", is_beyond_noise}}));
  }
  return Json::object({{"verdict", kVerdicts.at(static_cast<size_t>(judgement.verdict))},
                       {"limit", judgement.limit},
                       {"before", judgement.costs.before.value},
                       {"after", judgement.costs.after.value},
                       {"change", if_alike(judgement.change)},
                       {"least_change", if_alike(judgement.least_change)},
                       {"most_change", if_alike(judgement.most_change)},
                       {"cause", Json::text_or_null(judgement.obstacle.cause)},
                       {"cure", Json::text_or_null(judgement.obstacle.cure)},
                       {"grew", grew},
                       {"path", judgement.path}});
}

}  // namespace pack::profile
