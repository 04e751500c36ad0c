#pragma once

#include <map>
#include <string>

#include "base/files.h"
#include "formats/kernel/config.h"

namespace pack::kconfig {

// A configured kernel source tree, as `make` would see it with some variables.
class KernelTree {
 public:
  // `path` is the tree, or a build directory that was made with O=. `variables` are make's, and win
  // over the environment. ARCH and CROSS_COMPILE default to what the config is for.
  KernelTree(const fs::path& path, std::map<std::string, std::string> variables);

  const fs::path& source() const { return source_; }
  const fs::path& config_file() const { return config_file_; }
  const KernelConfig& config() const { return config_; }
  // The folder under arch/.
  std::string source_arch() const;

  // What the kernel's own `olddefconfig` makes of a config. The tree's own is not touched.
  Bytes settle(const KernelConfig& config) const;
  // The former one stays beside it, as .config.old.
  void replace_config(const Bytes& text) const;

 private:
  std::string variable(const char* name) const;
  void choose_architecture();

  fs::path source_;
  fs::path config_file_;
  std::map<std::string, std::string> variables_;
  Arch arch_ = host_arch();
  Fd lock_;
  Bytes original_;
  KernelConfig config_;
};

}  // namespace pack::kconfig
