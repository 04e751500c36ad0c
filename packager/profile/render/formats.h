#pragma once

#include <string>

#include "base/bytes.h"
#include "profile/model/summary.h"

namespace pack::profile {

// The `top` hottest functions, and the hottest stack.
std::string text_report(const Summary& summary, size_t top);
// How many samples are fully unwound and named, and for the rest the cause and the cure.
std::string quality_report(const Profile& profile);

// A line for each stack. A comparison has two counts, the earlier first, as flamegraph.pl takes it.
std::string folded_stacks(const Summary& summary);
std::string svg_flame_graph(const Summary& summary);
std::string html_flame_graph(const Summary& summary);
// A comparison holds the earlier samples as pprof's own -diff_base does.
std::string pprof_profile(const Summary& summary);

// Whether a file is in one of these formats, and as far as that shows, pack's.
bool is_report(const Bytes& file);

}  // namespace pack::profile
