#include "symbols/bundle/index.h"

#include "base/json.h"

namespace pack::symbols {

DebuginfoIndex DebuginfoIndex::parse(const Bytes& text) {
  const Json json = Json::parse_versioned(text.view(), kIndexPath, kVersion);
  DebuginfoIndex index;
  for (const Json& file : json["files"].items()) {
    index.files.push_back({file["path"].text(), file["build_id"].text(), file["key"].text(),
                           file["bundle"].text(), file["tool"].flag()});
  }
  if (const Json kernel = json["kernel"]; !kernel.is_null()) {
    index.kernel = {kernel["release"].text(), kernel["build_id"].text(), kernel["bundle"].text()};
  }
  return index;
}

std::string DebuginfoIndex::text() const {
  Json listed = Json::array();
  for (const File& file : files) {
    Json item = Json::object({{"path", file.path},
                              {"build_id", Json::text_or_null(file.build_id)},
                              {"key", file.key},
                              {"bundle", file.holds}});
    if (file.is_tool) item.set("tool", true);
    listed.push(item);
  }
  const Json of_kernel = kernel ? Json::object({{"path", "[kernel.kallsyms]"},
                                                {"release", kernel->release},
                                                {"build_id", Json::text_or_null(kernel->build_id)},
                                                {"bundle", kernel->holds}})
                                : Json();
  return Json::object({{"version", kVersion}, {"kernel", of_kernel}, {"files", listed}}).dump();
}

}  // namespace pack::symbols
