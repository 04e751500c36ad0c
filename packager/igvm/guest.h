#pragma once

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

  // OpenHCL takes the last setting, and any value but 0 for "on".
  bool has_confidential_debug() const {
    bool on = false;
    for (const std::string& word : words(command_line)) {
      if (!word.starts_with("OPENHCL_CONFIDENTIAL_DEBUG=")) continue;
      on = !word.ends_with("DEBUG=") && !word.ends_with("DEBUG=0");
    }
    return on;
  }
};

}  // namespace pack
