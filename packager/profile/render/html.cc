#include <fmt/core.h>

#include "base/json.h"
#include "base/shipped.h"
#include "base/text.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

// page/page.js describes it, as `Data`.
std::string data_of(const Summary& summary) {
  Json frames = Json::array();
  for (const Summary::Function& function : summary.functions) {
    frames.push(Strings{printable(function.name), printable(function.object),
                        to_string(function.kind), function.is_inlined ? "inlined" : ""});
  }
  std::string nodes;
  for (const CallNode& node : summary.call_tree()) {
    nodes += fmt::format("{}{},{},{},{}", nodes.empty() ? "" : ",", node.function, node.depth,
                         summary.count(node.self), summary.count_before(node.self));
  }
  const std::string json = fmt::format(
      R"({{"headline":{},"quality":{},"isComparison":{},"unit":"{}","frames":{},"nodes":[{}]}})",
      Json(summary.headline()).dump_line(), Json(quality_report(summary.profile)).dump_line(),
      summary.is_comparison(), summary.unit(), frames.dump_line(), nodes);
  // With no `<` in it, nothing can end the element that holds it.
  return replace_all(json, "<", "\\u003c");
}

std::string_view part(const std::string& name) {
  return find_shipped("packager/profile/render/page/" + name)->view();
}

}  // namespace

std::string html_flame_graph(const Summary& summary) {
  std::string page = replace_all(part("page.html"), "/* page.css */", part("page.css"));
  page = replace_all(page, "/* page.js */", part("page.js"));
  // Last, so that no name is taken for a placeholder.
  return replace_all(page, "/* data */", data_of(summary));
}

}  // namespace pack::profile
