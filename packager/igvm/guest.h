#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "base/text.h"

namespace pack {

constexpr const char* kConfidentialDebug = "OPENHCL_CONFIDENTIAL_DEBUG=1";
constexpr const char* kOpenhclInit = "/underhill-init";

// One OpenHCL guest, as an igvmfilegen manifest or a finished IGVM file describes it.
struct IgvmGuest {
  // "none", "vbs", "snp" or "tdx".
  std::string isolation;
  std::string command_line;
  uint64_t memory = 0;

  bool is_hardware_isolated() const { return isolation == "snp" || isolation == "tdx"; }

  // The boot shim takes any value but 0 for "on", and nothing later turns it off again. The older
  // name is still read.
  bool has_confidential_debug() const {
    return std::ranges::any_of(words(command_line), [](const std::string& word) {
      const std::string value = word.substr(word.find('=') + 1);
      return value != "0" &&
             (word.starts_with("OPENHCL_CONFIDENTIAL_DEBUG=") ||
              (word.starts_with("UNDERHILL_CONFIDENTIAL_DEBUG=") && !value.empty()));
    });
  }
};

}  // namespace pack
