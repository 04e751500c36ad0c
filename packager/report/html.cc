#include <fmt/core.h>

#include "base/json.h"
#include "base/shipped.h"
#include "base/text.h"
#include "report/call_tree.h"
#include "report/formats.h"

namespace pack {
namespace {

// flamegraph/page.js describes it, as `Data`.
std::string data_of(const Profile& profile) {
  Json frames = Json::array();
  for (const Frame& frame : profile.frames()) {
    frames.push(Strings{printable(frame.name), printable(frame.object), to_string(frame.kind),
                        frame.is_inlined ? "inlined" : ""});
  }
  std::string nodes;
  for (const CallNode& node : call_tree(profile)) {
    nodes += fmt::format("{}{},{},{},{}", nodes.empty() ? "" : ",", node.frame, node.depth,
                         node.self.samples, node.self.samples_before);
  }
  const std::string json =
      fmt::format(R"({{"headline":{},"quality":{},"isComparison":{},"frames":{},"nodes":[{}]}})",
                  Json(profile.headline()).dump_line(), Json(quality_report(profile)).dump_line(),
                  profile.is_comparison(), frames.dump_line(), nodes);
  // With no `<` in it, nothing can end the element that holds it.
  return replace_all(json, "<", "\\u003c");
}

std::string_view part(const std::string& name) {
  return find_shipped("packager/flamegraph/" + name)->view();
}

}  // namespace

std::string html_flame_graph(const Profile& profile) {
  std::string page = replace_all(part("page.html"), "/* page.css */", part("page.css"));
  page = replace_all(page, "/* page.js */", part("page.js"));
  // Last, so that no name is taken for a placeholder.
  return replace_all(page, "/* data */", data_of(profile));
}

}  // namespace pack
