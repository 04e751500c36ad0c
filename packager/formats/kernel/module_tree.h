#pragma once

#include <functional>
#include <set>

#include "formats/kernel/modules.h"

namespace pack::inline formats {

struct Module {
  std::string name;
  // Under the module directory, without the compression's extension.
  std::string path;
  // Decompressed but otherwise untouched, so its signature holds.
  Bytes data;
  ModuleInfo info;
  Origin origin;
  std::string reason;
  // False for one that only has to be there: a weak dependency, or a blacklisted one.
  bool is_loaded = true;
};

// The modules of one kernel, chosen as depmod and modprobe would choose them.
class ModuleTree {
 public:
  // Reads a symlink that leads out of the root, as those of Nix and Bazel do.
  using OutsideReader = std::function<std::optional<Bytes>(const ImagePath& link)>;

  // `rules` are those of the image that gets the modules.
  ModuleTree(const FileSystem& root, const ImagePath& directory, ModprobeRules rules = {},
             OutsideReader read_outside = {});

  // The modules that names, globs and aliases ask for, with all that those need, in an order in
  // which they can be loaded. What is built in is satisfied already. Where every module that ships
  // is loaded, `with_blacklisted` is false.
  std::vector<Module> closure(const std::vector<Located>& requests, bool with_blacklisted = true);

 private:
  struct Wish {
    std::string name;
    Origin origin;
    std::string reason;
  };

  void find_files(const ImagePath& folder, std::vector<ImagePath>& above, const DepmodOrder& order);
  std::string below_directory(const ImagePath& path) const;
  Module load(const std::string& name) const;
  // Nothing if no module, built in or not, answers to `request`.
  std::optional<Strings> lookup(const std::string& request);
  void add(const Wish& wish, bool is_loaded);
  std::vector<Module> in_order_of_loading() const;

  const FileSystem& root_;
  ImagePath directory_;
  ModprobeRules rules_;
  OutsideReader read_outside_;
  // The paths may lead through symlinks.
  std::map<std::string, ImagePath> files_;
  std::map<std::string, IndexedModule> index_;
  Strings built_in_;
  Strings built_in_aliases_;
  // The alias patterns of each module, read when the first is needed.
  std::map<std::string, Strings> aliases_;
  std::set<std::string> visited_;
  std::vector<Module> chosen_;
  // What is to ship but not to be loaded. It is added last, since another module may need it.
  std::vector<Wish> unloaded_;
};

}  // namespace pack::inline formats
