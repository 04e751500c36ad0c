#include "assemble/output/record_writer.h"

#include "base/hash.h"

namespace pack::assemble {
namespace {

Json entries_to_json(const Resolved& resolved, const fetch::Inputs& inputs) {
  std::map<std::string, std::string> names;
  const auto place = [&](const Origin& origin) {
    if (origin.line == 0) return origin.file;
    const auto [name, is_new] = names.try_emplace(origin.file);
    if (is_new) name->second = inputs.name_of(origin.file);
    return Origin{name->second, origin.line}.str();
  };
  Json entries = Json::array();
  for (const auto& [path, entry] : resolved.tree) {
    Json json = verify::entry_to_json(path, entry);
    if (entry.is_file()) json.set("sha256", sha256(entry.data));
    json.set("origin", place(entry.origin));
    if (!entry.reason.empty()) json.set("reason", entry.reason);
    Strings replaced;
    for (const Origin& origin : entry.replaced) replaced.push_back(place(origin));
    if (!replaced.empty()) json.set("replaces", replaced);
    if (resolved.tool_files.contains(path)) json.set("tool", true);
    entries.push(json);
  }
  return entries;
}

}  // namespace

Json record_to_json(const verify::BuildRecord& record, const Manifest& manifest,
                    const Resolved& resolved, const fetch::Inputs& inputs, const Strings& outputs) {
  Json kernel;
  if (resolved.kernel) {
    kernel = Json::object(
        {{"image", record.has_kernel ? Json(verify::kKernelName) : Json()},
         {"config", record.has_kernel_config ? Json(verify::kKernelConfigName) : Json()},
         {"release", resolved.kernel->release},
         {"build_id", resolved.kernel->build_id},
         {"require", record.required_capabilities}});
  }
  Json listed_inputs = Json::array();
  for (const fetch::Remote& remote : inputs.remotes()) listed_inputs.push(fetch::to_json(remote));
  for (const auto& [name, data] : inputs.files()) {
    listed_inputs.push(Json::object(
        {{"source", name}, {"size", uint64_t{data.size()}}, {"sha256", sha256(data)}}));
  }
  return Json::object({
      {"version", verify::BuildRecord::kVersion},
      {"pack", pack_version()},
      {"name", record.name},
      {"manifest", inputs.name_of(manifest.file)},
      {"arch", to_string(record.arch)},
      {"features", record.features},
      {"image", Json::object({{"file", record.image_file},
                              {"format", record.format},
                              {"compression", record.compression},
                              {"size", record.image_size},
                              {"sha256", record.image_sha256}})},
      {"init", record.init},
      {"kernel", kernel},
      {"perf", Json::text_or_null(resolved.perf_source)},
      {"limits",
       Json::object({{"image", record.limits.image}, {"unpacked", record.limits.unpacked}})},
      {"allowed_failures", record.allowed_failures},
      {"inputs", listed_inputs},
      {"entries", entries_to_json(resolved, inputs)},
      {"outputs", outputs},
  });
}

std::set<std::string> previous_outputs(const fs::path& directory) {
  const fs::path file = directory / verify::kRecordName;
  if (!is_file(file)) return {};
  try {
    const Json json = Json::parse(read_file(file).view(), file);
    const Strings outputs = json["pack"].is_null() ? Strings() : json["outputs"].texts();
    return {outputs.begin(), outputs.end()};
  } catch (const Error&) {
    // Then it is not ours, and neither is anything else there.
    return {};
  }
}

std::string pack_version() {
  return PACK_VERSION;
}

}  // namespace pack::assemble
