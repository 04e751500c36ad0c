#pragma once

#include <string>

#include "base/bytes.h"
#include "base/json.h"
#include "profile/model/regression.h"
#include "profile/model/source_lines.h"
#include "profile/model/summary.h"

namespace pack::profile {

// The `top` hottest functions, where threads waited, and the hottest stack.
std::string text_report(const Summary& summary, size_t top);
// How many samples are fully unwound and named, and for the rest the cause and the cure.
std::string quality_report(const Profile& profile);
std::string source_report(const Summary& summary, const std::vector<FunctionLines>& functions);
// The two costs, their noise, and what grew. Empty if they cannot be compared.
std::string cost_report(const Summary& summary, const Judgement& judgement);
// In the form of a diagnostic's message.
std::string verdict_of(const Judgement& judgement);

// A line for each stack. A comparison has two counts, the earlier first, as flamegraph.pl takes it.
std::string folded_stacks(const Summary& summary);
std::string svg_flame_graph(const Summary& summary);
// What a page says of a gate. The alarm is its verdict, unless it passed.
struct GateAccount {
  std::string text;
  std::string alarm;
};
GateAccount gate_account(const Summary& summary, const Judgement& judgement);
// It has every view that the profiles hold, and opens on `first`, which is the gate's. `in_view`
// drops the processor's samples from the other views, so the page has them only if it is given the
// profiles as they were before that.
std::string html_page(const Profile& later, const Profile* earlier, View first,
                      const std::optional<GateAccount>& gate = {});
// A comparison holds the earlier samples as pprof's own -diff_base does.
std::string pprof_profile(const Summary& summary);
// The Firefox Profiler's processed format, compressed. It cannot hold a comparison.
std::string firefox_profile(const Summary& summary);
Json json_report(const Summary& summary);
Json json_of(const std::vector<FunctionLines>& functions);
Json json_of(const Judgement& judgement);

// How the formats that have a place for it say who wrote them.
constexpr const char* kGenerator = "pack report";
// Whether a file is in one of these formats, and as far as that shows, pack's.
bool is_report(const Bytes& file);

}  // namespace pack::profile
