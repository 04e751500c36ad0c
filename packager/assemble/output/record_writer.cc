#include "assemble/output/record_writer.h"

#include "base/file_list.h"
#include "base/hash.h"

namespace pack::assemble {
namespace {

// One at a time, since a large tree would take hundreds of megabytes as one JSON value.
void append_entries(const Resolved& resolved, const fetch::Inputs& inputs, Spool& text) {
  std::map<std::string, std::string> names;
  const auto place = [&](const Origin& origin) {
    if (origin.line == 0) return origin.file;
    const auto [name, is_new] = names.try_emplace(origin.file);
    if (is_new) name->second = inputs.name_of(origin.file);
    return Origin{name->second, origin.line}.str();
  };
  const char* separator = "";
  for (const auto& [path, entry] : resolved.tree) {
    Json json = verify::entry_to_json(path, entry);
    if (entry.is_file()) json.set("sha256", sha256(entry.data));
    json.set("origin", place(entry.origin));
    if (entry.is_original) json.set("original", true);
    if (!entry.reason.empty()) json.set("reason", entry.reason);
    Strings replaced;
    for (const Origin& origin : entry.replaced) replaced.push_back(place(origin));
    if (!replaced.empty()) json.set("replaces", replaced);
    if (resolved.tool_files.contains(path)) json.set("tool", true);
    text.append(std::exchange(separator, ",") +
                replace_all("\n" + std::string(trim(json.dump())), "\n", "\n    "));
  }
  if (resolved.tree.size() > 0) text.append("\n  ");
}

// JSON has a replacement character for each byte that is not UTF-8.
void add_names_that_are_not_text(const fs::path& directory, std::set<std::string>& outputs) {
  for (const std::string& path : paths_under(directory)) {
    if (!is_utf8(path) && outputs.contains(Json::parse(Json(path).dump_line(), "").text()))
      outputs.insert(path);
  }
}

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
  // Their values may be secrets.
  Json variables = Json::object();
  for (const auto& [name, origin] : manifest.variables.origins()) variables.set(name, origin);
  return Json::object({
      {"version", verify::BuildRecord::kVersion},
      {"pack", pack_version()},
      {"name", record.name},
      {"manifest", inputs.name_of(manifest.file)},
      {"arch", to_string(record.arch)},
      {"features", record.features},
      {"variables", variables},
      {"image", Json::object({{"file", record.image_file},
                              {"format", record.format},
                              {"partition", record.partition > 0 ? Json(record.partition) : Json()},
                              {"compression", record.compression},
                              {"size", record.image_size},
                              {"sha256", record.image_sha256}})},
      {"init", record.init},
      {"kernel", kernel},
      {"perf", Json::text_or_null(resolved.perf_source)},
      {"limits",
       Json::object({{"image", record.limits.image}, {"unpacked", record.limits.unpacked}})},
      {"allowed_failures", record.allowed_failures},
      {"boot", record.boot.to_json()},
      {"inputs", listed_inputs},
      {"entries", Json::array()},
      {"outputs", outputs},
  });
}

}  // namespace

Bytes record_text(const verify::BuildRecord& record, const Manifest& manifest,
                  const Resolved& resolved, const fetch::Inputs& inputs, const Strings& outputs) {
  constexpr std::string_view kEntries = "\n  \"entries\": [";
  const std::string frame = record_to_json(record, manifest, resolved, inputs, outputs).dump();
  const size_t gap = frame.find(kEntries) + kEntries.size();
  Spool text;
  text.append(std::string_view(frame).substr(0, gap));
  append_entries(resolved, inputs, text);
  text.append(std::string_view(frame).substr(gap));
  return text.finish();
}

std::set<std::string> previous_outputs(const fs::path& directory) {
  const fs::path file = directory / verify::kRecordName;
  if (!is_file(file)) return {};
  const Bytes text = read_file(file);
  try {
    const Json json = Json::parse(text.view(), file);
    const Strings listed = json["pack"].is_null() ? Strings() : json["outputs"].texts();
    std::set<std::string> outputs(listed.begin(), listed.end());
    if (contains(text.view(), "\uFFFD")) add_names_that_are_not_text(directory, outputs);
    return outputs;
  } catch (const Error&) {
    return {};
  }
}

bool has_lost_its_record(const fs::path& directory) {
  if (!is_present(directory / kSbomName)) return false;
  const fs::path file = directory / verify::kRecordName;
  if (!is_file(file)) return is_present(directory / verify::kBundleName / "bundle.json");
  // What reached the disk is the start of a record, or nothing, and perhaps zeros after that.
  constexpr std::string_view kStart = "{\n  \"version\": 1,\n  \"pack\": ";
  const Bytes record = read_file(file);
  const std::string_view text = record.view().substr(0, record.view().find('\0'));
  return kStart.starts_with(text.substr(0, kStart.size())) && !text.ends_with("\n}\n");
}

std::string pack_version() {
  return PACK_VERSION;
}

}  // namespace pack::assemble
