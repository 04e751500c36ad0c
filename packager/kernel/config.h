#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/arch.h"
#include "base/bytes.h"

namespace pack {

enum class Support { no, unknown, module, yes };
std::string to_string(Support support);

// A kernel's .config, or a fragment of one. Options are named without CONFIG_.
class KernelConfig {
 public:
  // The text may be compressed, as /proc/config.gz is.
  static KernelConfig parse(const Bytes& raw, const std::string& name);

  // An absent option is off in a whole config, but unknown in a fragment or defconfig.
  Support support(const std::string& option) const;
  // A string option without its quotes.
  std::string value(const std::string& option) const;
  bool is_whole() const { return whole_; }
  std::optional<Arch> arch() const;
  // Decoded, so that it is the same however the file was saved.
  std::string text() const;

 private:
  std::map<std::string, std::string> values_;
  std::string header_;
  bool whole_ = false;
};

}  // namespace pack
