#include "verify/boot_settings.h"

#include "base/error.h"

namespace pack::verify {
namespace {

constexpr uint64_t kLeastMemory = 32 * kMiB;
constexpr unsigned kMostProcessors = 255;
constexpr std::string_view kKeepsWrites = ",rw";

bool is_list(const std::string& name) {
  return has({"disk", "forward", "get", "qemu-arg"}, name);
}

uint64_t parse_memory(const std::string& text) {
  // As with QEMU, a bare number is in MiB.
  const uint64_t size = parse_size(parse_number(text) ? text + "MiB" : text);
  if (size < kLeastMemory) {
    fail("bad-value", "no kernel boots in {}\n  write it like 512MiB", human_size(size));
  }
  return size;
}

vm::VirtioDisk parse_disk(std::string_view text) {
  const bool keeps_writes = text.ends_with(kKeepsWrites);
  if (keeps_writes) text.remove_suffix(kKeepsWrites.size());
  if (text.empty()) fail("bad-value", "the disk has no file\n  write FILE or FILE,rw");
  return {text, keeps_writes, text.ends_with(".qcow2")};
}

vm::Forward parse_forward(const std::string& text) {
  std::vector<uint16_t> ports;
  for (const std::string_view part : split(text, ':')) {
    const uint64_t port = parse_number(part).value_or(0);
    ports.push_back(port <= UINT16_MAX ? static_cast<uint16_t>(port) : 0);
  }
  if (ports.size() != 2 || ports[0] == 0 || ports[1] == 0) {
    fail("bad-value", "`{}` is not two ports\n  write HOST_PORT:GUEST_PORT, such as 8080:80", text);
  }
  return {ports[0], ports[1]};
}

void check_forward(const std::string& text, const Strings& earlier) {
  const uint16_t port = parse_forward(text).host_port;
  for (const std::string& other : earlier) {
    if (parse_forward(other).host_port != port) continue;
    fail("bad-value", "the host's port {} is forwarded twice\n  choose another for one", port);
  }
}

void check_file_to_get(const std::string& text, const Strings& earlier) {
  const std::string name = fs::path(text).filename();
  if (!text.starts_with('/') || has({"", ".", ".."}, name)) {
    fail("bad-value",
         "`{}` is not the whole path of a file\n  start it with /; for a folder, get a tarball",
         text);
  }
  for (const std::string& other : earlier) {
    if (fs::path(other).filename() != name) continue;
    fail("bad-value", "{} and {} would both be saved as {}\n  rename one in the guest", other, text,
         name);
  }
}

}  // namespace

unsigned parse_at_most(const std::string& text, unsigned most) {
  const uint64_t count = parse_number(text).value_or(0);
  if (count == 0 || count > most) {
    fail("bad-value", "`{}` is not a whole number from 1 to {}", text, most);
  }
  return static_cast<unsigned>(count);
}

void BootSettings::add(const std::string& name, const std::string& text) {
  if (text.find('\0') != std::string::npos) fail("bad-value", "the value holds a NUL");
  if (name == "own-init") index_among({"true", "false"}, text, "`own-init`");
  if (name == "memory") parse_memory(text);
  if (name == "cpus") parse_at_most(text, kMostProcessors);
  if (name == "timeout") parse_at_most(text, kMostSeconds);
  if (name == "disk") parse_disk(text);
  if (name == "forward") check_forward(text, texts(name));
  if (name == "get") check_file_to_get(text, texts(name));
  if (!is_list(name)) values_.erase(name);
  values_[name].push_back(text);
}

BootSettings BootSettings::over(const BootSettings& defaults) const {
  BootSettings merged = *this;
  for (const auto& [name, values] : defaults.values_) {
    // Each of these two would undo the other.
    if (name == "ready" && text("own-init") == "false") continue;
    if (name == "own-init" && !ready().empty()) continue;
    merged.values_.try_emplace(name, values);
  }
  return merged;
}

BootSettings BootSettings::with_paths(
    const std::function<fs::path(const fs::path&)>& change) const {
  BootSettings changed = *this;
  for (auto& [name, values] : changed.values_) {
    for (std::string& value : values) {
      if (name == "kernel") value = change(value);
      if (name != "disk") continue;
      const vm::VirtioDisk disk = parse_disk(value);
      value = change(disk.file).string().append(disk.keeps_writes ? kKeepsWrites : "");
    }
  }
  return changed;
}

Strings BootSettings::names() const {
  Strings found;
  for (const auto& [name, values] : values_) found.push_back(name);
  return found;
}

std::string BootSettings::as_flags(const BootSettings& others) const {
  Strings flags;
  for (const auto& [name, values] : values_) {
    if (others.values_.contains(name)) continue;
    for (const std::string& value : values) {
      if (name == "own-init") {
        flags.emplace_back(value == "true" ? "--own-init" : "--no-own-init");
      } else {
        flags.push_back(
            fmt::format("--{0} {1}{2}{1}", name, contains(value, " ") ? "'" : "", value));
      }
    }
  }
  return join(flags, " ");
}

BootSettings BootSettings::from_json(const Json& json) {
  BootSettings settings;
  for (const std::string& name : json.keys()) {
    const Json value = json[name];
    if (name == "own-init") settings.add(name, value.flag() ? "true" : "false");
    if (name == "memory") settings.add(name, fmt::format("{}B", value.number()));
    if (name == "cpus" || name == "timeout") settings.add(name, std::to_string(value.number()));
    if (has({"ready", "append", "kernel"}, name)) settings.add(name, value.text());
    for (const std::string& item : is_list(name) ? value.texts() : Strings()) {
      settings.add(name, item);
    }
  }
  return settings;
}

Json BootSettings::to_json() const {
  Json json = Json::object();
  for (const auto& [name, values] : values_) {
    json.set(name, is_list(name) ? Json(values) : Json(values[0]));
    if (name == "own-init") json.set(name, values[0] == "true");
    if (name == "memory") json.set(name, memory());
    if (name == "cpus") json.set(name, cpus());
    if (name == "timeout") json.set(name, timeout_seconds());
  }
  return json;
}

bool BootSettings::own_init() const {
  return values_.contains("own-init") ? text("own-init") == "true" : !ready().empty();
}

std::optional<uint64_t> BootSettings::memory() const {
  if (!values_.contains("memory")) return std::nullopt;
  return parse_memory(text("memory"));
}

std::optional<unsigned> BootSettings::cpus() const {
  if (!values_.contains("cpus")) return std::nullopt;
  return parse_at_most(text("cpus"), kMostProcessors);
}

std::optional<unsigned> BootSettings::timeout_seconds() const {
  if (!values_.contains("timeout")) return std::nullopt;
  return parse_at_most(text("timeout"), kMostSeconds);
}

vm::Devices BootSettings::devices() const {
  vm::Devices devices;
  for (const std::string& disk : texts("disk")) devices.disks.push_back(parse_disk(disk));
  for (const std::string& ports : texts("forward"))
    devices.forwards.push_back(parse_forward(ports));
  devices.qemu_arguments = texts("qemu-arg");
  return devices;
}

std::vector<fs::path> BootSettings::host_files() const {
  std::vector<fs::path> files{kernel()};
  for (const vm::VirtioDisk& disk : devices().disks) files.push_back(disk.file);
  return files;
}

Strings BootSettings::texts(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? Strings() : found->second;
}

}  // namespace pack::verify
