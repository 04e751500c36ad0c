#pragma once

#include <functional>
#include <map>

#include "base/json.h"
#include "vm/devices.h"

namespace pack::verify {

// How a guest is to be booted. Flags, a manifest's `boot` and build.json all say it with the same
// names and the same texts.
class BootSettings {
 public:
  // Fails on a text that makes no sense for that name. A list gets one more item.
  void add(const std::string& name, const std::string& text);
  // Each name that is not set here comes from `defaults`.
  BootSettings over(const BootSettings& defaults) const;
  // With each path of the host changed.
  BootSettings with_paths(const std::function<fs::path(const fs::path&)>& change) const;
  Strings names() const;
  // "--disk a.img --ready up", for those that `others` does not have.
  std::string as_flags(const BootSettings& others = {}) const;

  static BootSettings from_json(const Json& json);
  Json to_json() const;

  bool own_init() const;
  std::string ready() const { return text("ready"); }
  std::string append() const { return text("append"); }
  std::string kernel() const { return text("kernel"); }
  std::optional<uint64_t> memory() const;
  std::optional<unsigned> cpus() const;
  std::optional<unsigned> timeout_seconds() const;
  // Paths in the guest, no two with the same last name.
  Strings files_to_get() const { return texts("get"); }
  vm::Devices devices() const;
  // The kernel and the disks.
  std::vector<fs::path> host_files() const;

 private:
  Strings texts(const std::string& name) const;
  std::string text(const std::string& name) const { return join(texts(name), ""); }

  std::map<std::string, Strings> values_;
};

// A whole number from 1 up.
unsigned parse_at_most(const std::string& text, unsigned most);
constexpr unsigned kMostSeconds = 1'000'000;

}  // namespace pack::verify
