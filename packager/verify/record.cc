#include "verify/record.h"

#include "base/files.h"
#include "base/hash.h"

namespace pack::verify {
namespace {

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
  return hex.empty() ? json[key].text() : from_hex(hex);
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
  entry.is_original = json["original"].flag();
  entry.origin = {json["origin"].text()};
  return expected;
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

BuildRecord BuildRecord::read(const fs::path& directory) {
  const fs::path file = directory / kRecordName;
  if (!is_file(file)) {
    fail("not-a-build",
         "{} is a directory with no {}, so it is not a finished build\n  name an image, or the "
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
    record.partition = static_cast<unsigned>(json["image"]["partition"].number());
    record.image_file = fs::path(json["image"]["file"].text()).filename();
    record.init = json["init"].text();
    record.has_kernel = !json["kernel"]["image"].is_null();
    record.has_kernel_config = !json["kernel"]["config"].is_null();
    record.required_capabilities = json["kernel"]["require"].texts();
    record.limits = {size_from(json["limits"]["image"]), size_from(json["limits"]["unpacked"])};
    record.allowed_failures = json["allowed_failures"].texts();
    record.boot = BootSettings::from_json(json["boot"]).with_paths([&](const fs::path& path) {
      return fs::weakly_canonical(directory / path);
    });
    record.contents = {kRecordName, {}, json["image"]["sha256"].text()};
    for (const Json& item : json["entries"].items()) {
      const ImagePath path(name_from(item, "path"));
      record.contents.entries[path] = entry_from_json(item);
      if (item["tool"].flag()) record.tool_files.insert(path);
    }
    return record;
  });
}

}  // namespace pack::verify
