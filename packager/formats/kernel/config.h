#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>

#include "base/arch.h"
#include "base/bytes.h"
#include "base/error.h"

namespace pack::inline formats {

enum class Support { no, unknown, module, yes };
std::string to_string(Support support);

// The first two numbers of a kernel's release.
struct KernelVersion {
  uint64_t major = 0;
  uint64_t minor = 0;

  // Takes "6.1", "v6.12" and "6.1.0-18-cloud-amd64".
  static std::optional<KernelVersion> parse(std::string_view text);
  std::string str() const;
  auto operator<=>(const KernelVersion&) const = default;
};

// As a .config has it: "CONFIG_A=y", or for the value "n", "# CONFIG_A is not set".
std::string config_line(const std::string& option, const std::string& value);

// What a kernel's .config, or a fragment of one, says in so many words. Options are named without
// CONFIG_. What kconfig would make of it is in option_rules.h.
class KernelConfig {
 public:
  struct Setting {
    std::string value;
    Origin origin;
    // Later settings have higher numbers.
    size_t order = 0;
  };
  using Settings = std::map<std::string, Setting>;

  // The text may be compressed, as /proc/config.gz is.
  static KernelConfig parse(const Bytes& raw, const std::string& name);
  // The same, but it may hold nothing but comments.
  static KernelConfig parse_fragment(const Bytes& raw, const std::string& name);

  // The fragment's settings win, as in merge_config.sh.
  void lay(const KernelConfig& fragment);
  void set(const std::string& option, const std::string& value, const Origin& origin = {});
  // Supplies what the text does not say, or in the version's case, says wrongly.
  void assume(Arch arch) { assumed_arch_ = arch; }
  void assume(KernelVersion version) { version_ = version; }

  // An absent option is off in a whole config, but unknown in a fragment or defconfig.
  Support support(const std::string& option) const;
  // The same, before anything was laid over it.
  Support base_support(const std::string& option) const;
  bool base_mentions(const std::string& option) const { return base_.contains(option); }
  const Setting* find(const std::string& option) const;
  // A string option without its quotes.
  std::string value(const std::string& option) const;
  const Settings& settings() const { return settings_; }

  bool is_whole() const { return whole_; }
  // Nothing if it does not say, or is for an architecture that pack does not know.
  std::optional<Arch> arch() const;
  std::optional<KernelVersion> version() const { return version_; }
  // Decoded, so that it is the same however the file was saved.
  std::string text() const;

 private:
  void read_header(std::string_view line, const std::string& name);

  Settings settings_;
  Settings base_;
  size_t next_order_ = 0;
  std::string header_;
  // Every setting in its order, which decides within a choice, and tells a base from a fragment.
  std::string lines_;
  std::optional<KernelVersion> version_;
  std::optional<Arch> assumed_arch_;
  bool whole_ = false;
};

}  // namespace pack::inline formats
