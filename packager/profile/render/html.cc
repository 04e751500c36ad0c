#include <fmt/format.h>

#include <numeric>

#include "base/shipped.h"
#include "base/text.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

// What a row counts towards. page/profile.js has the same.
enum Share : uint64_t { kCpuSample, kRunning, kWaiting };

bool has_view(const Profile& profile, View view) {
  if (view == View::cpu) return profile.view == View::cpu && !profile.samples.empty();
  return std::ranges::any_of(profile.wall, [&](const Profile::Sample& sample) {
    return view == View::wall || sample.state != ThreadState::running;
  });
}

Json account_of(const Profile& profile, const std::string& label) {
  Strings alarms = profile.quality.damage;
  if (const uint64_t lost = profile.quality.lost; lost > 0) {
    alarms.insert(alarms.begin(), "The kernel lost " + count_of(lost, "sample") + ".");
  }
  return Json::object({{"label", label},
                       {"text", quality_report(profile)},
                       {"alarm", join(alarms, " ")},
                       {"remarks", uint64_t{profile.quality.remarks.size()}}});
}

// The profiles are in that view.
Json describe_view(const Profile& later, const Profile* earlier, const GateAccount* gate) {
  Json accounts = Json::array({account_of(later, earlier != nullptr ? "Now: " : "")});
  if (earlier != nullptr) accounts.push(account_of(*earlier, "Before: "));
  if (gate != nullptr) {
    accounts.push(Json::object(
        {{"label", ""}, {"text", gate->text}, {"alarm", gate->alarm}, {"remarks", uint64_t{0}}}));
  }
  return Json::object({{"name", to_string(later.view)},
                       {"unit", unit_of(later, earlier)},
                       {"headline", headline_of(later, earlier)},
                       {"accounts", accounts}});
}

// page/profile.js describes it, as `Data`.
class PageData {
 public:
  PageData(const Profile& later, const Profile* earlier, View first,
           const std::optional<GateAccount>& gate)
      : is_comparison_(earlier != nullptr), first_(first) {
    const auto gate_in = [&](View view) { return gate && view == first ? &*gate : nullptr; };
    const auto both_have = [&](View view) {
      return has_view(later, view) && (earlier == nullptr || has_view(*earlier, view));
    };
    if (both_have(View::cpu)) views_.push(describe_view(later, earlier, gate_in(View::cpu)));
    for (const View view : {View::wait, View::wall}) {
      if (!both_have(view)) continue;
      const auto before =
          earlier != nullptr ? std::optional(in_view(*earlier, view)) : std::nullopt;
      views_.push(describe_view(in_view(later, view), before ? &*before : nullptr, gate_in(view)));
    }
    for (const Profile* profile : {&later, earlier}) {
      if (profile == nullptr) continue;
      shown_.turn_to(*profile);
      if (both_have(View::cpu)) add_parts(*profile, false, profile != &later);
      if (both_have(View::wall)) add_parts(*profile, true, profile != &later);
    }
  }

  std::string json() const {
    Json frames = Json::array();
    for (const ShownFunction& function : functions_) {
      frames.push(Strings{printable(function.name), printable(function.object), function.category(),
                          function.is_inlined ? "inlined" : ""});
    }
    Json threads = Json::array();
    for (const auto& [name, pid, tid] : threads_) {
      threads.push(Json::object({{"name", printable(name)}, {"pid", pid}, {"tid", tid}}));
    }
    std::vector<uint32_t> order(stacks_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](uint32_t a, uint32_t b) {
      return ShownStacks::is_before(functions_, stacks_[a], stacks_[b]);
    });
    return fmt::format(R"({{"isComparison":{},"views":{},"firstView":"{}","frames":{},)"
                       R"("threads":{},"stacks":[{}],"parts":[{}]}})",
                       is_comparison_, views_.dump_line(), to_string(first_), frames.dump_line(),
                       threads.dump_line(), fmt::join(packed_stacks(order), ","),
                       fmt::join(packed_parts(order), ","));
  }

 private:
  struct Part {
    uint32_t stack = 0;
    uint32_t thread = 0;
    Share share = kCpuSample;
    bool is_before = false;
    auto operator<=>(const Part&) const = default;
  };

  void add_parts(const Profile& profile, bool of_wall, bool is_before) {
    std::unordered_map<uint64_t, uint32_t> known;
    for (const Profile::Sample& sample : of_wall ? profile.wall : profile.samples) {
      const auto [stack, is_new] = known.try_emplace(shown_.key_of(sample));
      if (is_new) stack->second = stack_indexes_.index_of(shown_.functions_of(sample));
      const Profile::Thread& thread = profile.threads[sample.thread];
      const Share share = !of_wall                               ? kCpuSample
                          : sample.state == ThreadState::running ? kRunning
                                                                 : kWaiting;
      parts_[{stack->second,
              thread_indexes_.index_of(thread, hash_of_items(thread.name) + thread.tid), share,
              is_before}] += {1, sample.weight};
    }
  }

  std::vector<uint32_t> packed_stacks(const std::vector<uint32_t>& order) const {
    std::vector<uint32_t> numbers;
    const Summary::Stack none;
    const Summary::Stack* last = &none;
    for (const uint32_t index : order) {
      const Summary::Stack& stack = stacks_[index];
      const auto own = std::ranges::mismatch(stack, *last).in1;
      numbers.push_back(static_cast<uint32_t>(own - stack.begin()));
      numbers.push_back(static_cast<uint32_t>(stack.end() - own));
      numbers.insert(numbers.end(), own, stack.end());
      last = &stack;
    }
    return numbers;
  }

  std::vector<uint64_t> packed_parts(const std::vector<uint32_t>& order) const {
    std::vector<uint64_t> places(order.size());
    for (size_t place = 0; place < order.size(); ++place) places[order[place]] = place;
    std::vector<uint64_t> numbers;
    for (const auto& [part, amount] : parts_) {
      numbers.insert(numbers.end(), {places[part.stack], part.thread, part.share, part.is_before,
                                     amount.samples, amount.weight});
    }
    return numbers;
  }

  bool is_comparison_;
  View first_;
  Json views_ = Json::array();
  std::vector<ShownFunction> functions_;
  ShownStacks shown_{functions_};
  std::vector<Summary::Stack> stacks_;
  Interner<Summary::Stack> stack_indexes_{stacks_};
  std::vector<Profile::Thread> threads_;
  Interner<Profile::Thread> thread_indexes_{threads_};
  std::map<Part, Amount> parts_;
};

std::string_view part(const std::string& name) {
  return find_shipped("packager/profile/render/page/" + name)->view();
}

}  // namespace

std::string html_page(const Profile& later, const Profile* earlier, View first,
                      const std::optional<GateAccount>& gate) {
  std::string scripts;
  for (const char* name : {"profile.js", "words.js", "graph.js", "table.js", "page.js"}) {
    scripts += part(name);
  }
  std::string page = replace_all(part("page.html"), "/* page.css */", part("page.css"));
  page = replace_all(page, "/* scripts */", scripts);
  // With no `<` in it, nothing can end the element that holds it.
  const std::string data =
      replace_all(PageData(later, earlier, first, gate).json(), "<", "\\u003c");
  // Last, so that no name is taken for a placeholder.
  return replace_all(page, "/* data */", data);
}

}  // namespace pack::profile
