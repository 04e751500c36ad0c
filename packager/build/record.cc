#include "build/record.h"

#include "base/hash.h"

namespace pack {
namespace {

Json optional_size(std::optional<uint64_t> size) {
  return size ? Json(*size) : Json();
}

std::optional<uint64_t> size_from(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.number());
}

// JSON cannot hold a name that is not UTF-8, so such a name also gets a field in hexadecimal.
void set_name(Json& json, const std::string& key, const std::string& name) {
  json.set(key, name);
  if (!is_utf8(name)) json.set(key + "_hex", to_hex(name));
}

std::string name_from(const Json& json, const std::string& key) {
  const std::string hex = json[key + "_hex"].text();
  std::string name = hex.empty() ? json[key].text() : "";
  for (size_t i = 0; i < hex.size(); i += 2) {
    name += static_cast<char>(parse_number(hex.substr(i, 2), 16).value_or('?'));
  }
  return name;
}

ExpectedEntry entry_from_json(const Json& json) {
  ExpectedEntry expected{{}, json["sha256"].text()};
  Entry& entry = expected.entry;
  for (int type = 0; type <= static_cast<int>(EntryType::socket); ++type) {
    if (to_string(static_cast<EntryType>(type)) == json["type"].text()) {
      entry.type = static_cast<EntryType>(type);
    }
  }
  entry.mode = parse_mode(json["mode"].text());
  entry.uid = static_cast<uint32_t>(json["uid"].number());
  entry.gid = static_cast<uint32_t>(json["gid"].number());
  entry.major = static_cast<uint32_t>(json["major"].number());
  entry.minor = static_cast<uint32_t>(json["minor"].number());
  entry.target = name_from(json, "target");
  entry.origin = {json["origin"].text()};
  return expected;
}

Json entries_to_json(const Resolved& resolved, const Inputs& inputs) {
  std::map<std::string, std::string> names;
  const auto place = [&](const Origin& origin) {
    if (origin.line == 0) return origin.file;
    const auto [name, is_new] = names.try_emplace(origin.file);
    if (is_new) name->second = inputs.name_of(origin.file);
    return Origin{name->second, origin.line}.str();
  };
  Json entries = Json::array();
  for (const auto& [path, entry] : resolved.tree) {
    Json json = entry_to_json(path, entry);
    if (entry.is_file()) json.set("sha256", sha256(entry.data));
    json.set("origin", place(entry.origin));
    if (!entry.reason.empty()) json.set("reason", entry.reason);
    Strings replaced;
    for (const Origin& origin : entry.replaced) replaced.push_back(place(origin));
    if (!replaced.empty()) json.set("replaces", replaced);
    if (resolved.tool_files.contains(path)) json.set("tool", true);
    entries.push(std::move(json));
  }
  return entries;
}

}  // namespace

Json entry_to_json(const ImagePath& path, const Entry& entry) {
  Json json = Json::object();
  set_name(json, "path", path.str());
  json.set("type", to_string(entry.type));
  json.set("mode", entry.octal_mode());
  json.set("uid", entry.uid);
  json.set("gid", entry.gid);
  json.set("size", entry.size());
  if (entry.is_symlink()) set_name(json, "target", entry.target);
  if (entry.is_device()) {
    json.set("major", entry.major);
    json.set("minor", entry.minor);
  }
  return json;
}

Json record_to_json(const BuildRecord& record, const Manifest& manifest, const Resolved& resolved,
                    const Inputs& inputs, const Strings& outputs) {
  Json kernel;
  if (resolved.kernel) {
    kernel = Json::object({{"image", record.has_kernel ? Json(kKernelName) : Json()},
                           {"config", record.has_kernel_config ? Json(kKernelConfigName) : Json()},
                           {"release", resolved.kernel->release},
                           {"build_id", resolved.kernel->build_id},
                           {"require", record.required_capabilities}});
  }
  Json listed_inputs = Json::array();
  for (const Remote& remote : inputs.remotes()) listed_inputs.push(to_json(remote));
  for (const auto& [name, data] : inputs.files()) {
    listed_inputs.push(Json::object(
        {{"source", name}, {"size", uint64_t{data.size()}}, {"sha256", sha256(data)}}));
  }
  return Json::object({
      {"version", BuildRecord::kVersion},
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
      {"perf", resolved.perf_source.empty() ? Json() : Json(resolved.perf_source)},
      {"limits", Json::object({{"image", optional_size(record.limits.image)},
                               {"unpacked", optional_size(record.limits.unpacked)}})},
      {"allowed_failures", record.allowed_failures},
      {"inputs", std::move(listed_inputs)},
      {"entries", entries_to_json(resolved, inputs)},
      {"outputs", outputs},
  });
}

BuildRecord BuildRecord::read(const fs::path& directory) {
  const fs::path file = directory / kRecordName;
  if (!is_file(file)) {
    fail("not-a-build",
         "{} is a directory with no {}, so it is not a finished build\n  name an initrd, or the "
         "directory that `pack build` wrote",
         directory.native(), kRecordName);
  }
  const Json json = Json::parse_versioned(read_file(file).view(), file, kVersion);
  return blame({file}, [&] {
    BuildRecord record;
    record.name = json["name"].text();
    record.arch = parse_arch(json["arch"].text());
    record.features = json["features"].texts();
    record.format = json["image"]["format"].text();
    record.image_file = fs::path(json["image"]["file"].text()).filename();
    record.init = json["init"].text();
    record.has_kernel = !json["kernel"]["image"].is_null();
    record.has_kernel_config = !json["kernel"]["config"].is_null();
    record.required_capabilities = json["kernel"]["require"].texts();
    record.limits = {size_from(json["limits"]["image"]), size_from(json["limits"]["unpacked"])};
    record.allowed_failures = json["allowed_failures"].texts();
    record.contents = {kRecordName, {}, json["image"]["sha256"].text()};
    for (const Json& item : json["entries"].items()) {
      const ImagePath path(name_from(item, "path"));
      record.contents.entries[path] = entry_from_json(item);
      if (item["tool"].flag()) record.tool_files.insert(path);
    }
    return record;
  });
}

std::set<std::string> previous_outputs(const fs::path& directory) {
  const fs::path file = directory / kRecordName;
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

}  // namespace pack
