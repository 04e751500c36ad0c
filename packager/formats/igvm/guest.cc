#include "formats/igvm/guest.h"

#include <algorithm>

#include "formats/kernel/command_line.h"

namespace pack::inline formats {

std::string IgvmGuest::init() const {
  return parameter_value(command_line, "rdinit").value_or(is_openhcl() ? kOpenhclInit : "/init");
}

bool IgvmGuest::can_do_without_init() const {
  return !is_openhcl() && parameter_value(command_line, "root");
}

// The boot shim takes any value but 0 for "on", and nothing later turns it off again. The older
// name is still read.
bool IgvmGuest::has_confidential_debug() const {
  return is_openhcl() && std::ranges::any_of(words(command_line), [](const std::string& word) {
           const std::string value = word.substr(word.find('=') + 1);
           return value != "0" &&
                  (word.starts_with("OPENHCL_CONFIDENTIAL_DEBUG=") ||
                   (word.starts_with("UNDERHILL_CONFIDENTIAL_DEBUG=") && !value.empty()));
         });
}

std::optional<bool> policy_allows_debugging(const std::string& isolation,
                                            std::optional<uint64_t> policy) {
  // igvmfilegen leaves out a TDX policy that is 0.
  if (isolation == "tdx") return (policy.value_or(0) & kTdxDebug) != 0;
  if (isolation == "snp" && policy) return (*policy & kSnpDebug) != 0;
  return std::nullopt;
}

}  // namespace pack::inline formats
