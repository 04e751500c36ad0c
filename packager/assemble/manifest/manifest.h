#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/arch.h"
#include "base/shipped.h"
#include "fetch/kernel_finder.h"
#include "formats/archive/codec.h"
#include "formats/image/entry.h"
#include "formats/image/image_path.h"
#include "formats/yaml/variables.h"
#include "verify/boot_settings.h"
#include "verify/checks/size_limits.h"

namespace pack::assemble {

using fetch::Source;

// One item of `contents`.
struct Content {
  enum class Kind {
    overlay,
    tree,
    rootfs_config,
    layer,
    program,
    file,
    dir,
    symlink,
    node,
    remove
  };

  // For a layer or a rootfs list: which of the two merge rules puts it over what is there.
  enum class Merge { layering, kernel };

  Kind kind = Kind::file;
  Merge merge = Merge::layering;
  ImagePath path;
  std::optional<Source> from;
  std::optional<Source> debug;
  // `debug: sibling`: take the .dbg or .debug file beside it, even if nothing proves the pair.
  bool trusts_sibling = false;
  std::optional<std::string> text;
  std::optional<uint32_t> mode;
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  // For a directory, a symlink or a node: its type, and its target or numbers.
  Entry special;
  Origin origin;
};

struct ToolSpec {
  // Nothing for `auto`.
  std::optional<Source> source;
  Origin origin;
};

enum class GuestSymbols { none, names, full, keep };
enum class KernelSymbolLevel { names, full };

enum class IgvmMemory { automatic, fixed };

struct IgvmSpec {
  IgvmMemory memory = IgvmMemory::automatic;
  std::string igvmfilegen;
  std::optional<Source> manifest;
  std::map<std::string, Located> resources;
};

// A manifest with its `extends` and chosen features merged in, and its variables expanded.
struct Manifest {
  std::string file;
  std::string name;
  Arch arch = host_arch();
  Strings features;
  Variables variables;
  fetch::AptSettings apt;
  std::vector<Source> sysroot;
  std::optional<fetch::KernelSpec> kernel;
  std::optional<Located> init;
  std::vector<Content> contents;
  std::map<std::string, ToolSpec> tools;
  GuestSymbols guest_symbols = GuestSymbols::none;
  KernelSymbolLevel kernel_symbols = KernelSymbolLevel::names;
  // Build-id directories and debug packages.
  std::vector<Source> symbol_search;
  Compression compression;
  verify::SizeLimits limits;
  IgvmSpec igvm;
  verify::BootSettings boot;
  // Checks whose failures are only warnings.
  std::vector<Located> allowed_failures;
  // For update-rootfs: relative paths in rootfs lists start at the current directory, and a perf
  // that they name but that is not there is supplied.
  bool stands_in_for_script = false;
  // False where nobody will read the symbols, so that no debug file is sought or judged.
  bool needs_symbols = true;
  // The host files that it was read from.
  Strings files;

  bool is_shipped() const { return file.starts_with(kShippedPrefix); }
  std::string init_path() const { return init ? init->text : "/init"; }
  bool with_perf_tools() const { return has(features, "perf-tools"); }
};

constexpr unsigned kManifestVersion = 1;

// `file_or_name` is a file, or the name of a shipped manifest.
Manifest load_manifest(const std::string& file_or_name, const Strings& features = {},
                       const Definitions& definitions = {});
Strings shipped_manifests();

}  // namespace pack::assemble
