#include "verify/guest_modules.h"

#include <algorithm>

#include "base/log.h"
#include "formats/kernel/command_line.h"
#include "formats/kernel/module_tree.h"

namespace pack::verify {
namespace {

constexpr const char* kLoadList = "/etc/modules-load.d/pack.conf";

struct Driver {
  const char* module;
  const char* option;
  // A function that shows it to be built in, where the config is not known.
  const char* function;
};

constexpr Driver kPci{"virtio_pci", "VIRTIO_PCI", "virtio_pci_probe"};
constexpr Driver kMmio{"virtio_mmio", "VIRTIO_MMIO", "virtio_mmio_probe"};
constexpr Driver kMmioByCommandLine{"", "VIRTIO_MMIO_CMDLINE_DEVICES", "vm_cmdline_set"};
constexpr Driver kDisk{"virtio_blk", "VIRTIO_BLK", "virtblk_probe"};
constexpr Driver kNetwork{"virtio_net", "VIRTIO_NET", "virtnet_probe"};
constexpr Driver kExt4{"ext4", "EXT4_FS", "ext4_fill_super"};
constexpr Driver kSquashfs{"squashfs", "SQUASHFS", "squashfs_fill_super"};
// These cannot be modules.
constexpr Driver kInitrd{"initrd support", "BLK_DEV_INITRD", "populate_rootfs"};
constexpr Driver kSysfs{"sysfs", "SYSFS", "sysfs_create_"};
constexpr Driver kInternet{"TCP/IP", "INET", "tcp_v4_rcv"};

// The files of `module-layout: ordered`, which an init loads in the order of their names.
std::vector<ImagePath> ordered_modules(const Tree& tree) {
  std::vector<ImagePath> found;
  for (const std::string& folder : tree.list("/lib/modules")) {
    if (!parse_number(folder)) continue;
    for (const ImagePath& path : tree.files_under(tree.walk("/lib/modules/" + folder).path)) {
      if (path.str().ends_with(".ko")) found.push_back(path);
    }
  }
  return found;
}

// A folder of modules.
struct Shelf {
  const Tree* tree;
  ImagePath folder;

  bool holds(const std::string& name) const {
    return std::ranges::any_of(tree->files_under(folder),
                               [&](const ImagePath& path) { return module_name(path) == name; });
  }
};

class ModuleChooser {
 public:
  ModuleChooser(const Tree& tree, const Tree& spare, const Kernel& kernel, vm::GuestRun& run)
      : tree_(tree), spare_{&spare, {}}, kernel_(kernel), run_(run) {
    const Strings releases = tree.list("/lib/modules");
    const std::string release =
        kernel.release.empty() && releases.size() == 1 ? releases[0] : kernel.release;
    for (const char* parent : {"/usr/lib/modules/", "/lib/modules/"}) {
      const Walk at = tree.walk(parent + release);
      if (!release.empty() && at.found(EntryType::dir)) own_ = {&tree, at.path};
    }
  }

  void add_drivers() {
    const vm::Devices& devices = run_.devices;
    if (devices.disks.empty() && devices.forwards.empty()) return;
    const char* const for_disks = run_.root ? "a root filesystem" : "--disk";
    choose_bus(devices.disks.empty() ? "--forward" : for_disks);
    if (!devices.disks.empty()) require(kDisk, for_disks);
    if (run_.root) require(run_.root->type == "squashfs" ? kSquashfs : kExt4, "this image");
    if (!devices.forwards.empty()) require(kNetwork, "--forward");
    if (!devices.forwards.empty()) require_built_in(kInternet, "--forward");
    if (!run_.root) return;
    // pack's init comes in an initrd, and looks for the disk in sysfs.
    for (const Driver& part : {kInitrd, kSysfs}) {
      require_built_in(part, "pack's boot of a root filesystem");
    }
  }

  void add_those_of_manifest() {
    // Such an init loads them all itself, and OpenHCL's panics if one is there already.
    for (const ImagePath& path : ordered_modules(tree_)) {
      const std::string name = *module_name(path);
      (run_.own_init ? run_.late_modules : run_.modules)
          .push_back({name, path.str(), {}, options_of(name)});
    }
    const Strings names = words(tree_.read(kLoadList).value_or(Bytes()).view());
    if (names.empty()) return;
    if (!own_) {
      return warn("module-not-loaded",
                  "the image's modules are not for kernel {}, so these are not loaded: {}\n"
                  "  boot the kernel that it was built with",
                  kernel_.release, join_some(names, 4));
    }
    try {
      add(*own_, closure(*own_, names), false, run_.modules);
    } catch (const Error& error) {
      warn("module-not-loaded", "the modules of {} are not loaded: {}", kLoadList, error.what());
    }
  }

 private:
  std::vector<Module> closure(const Shelf& shelf, const Strings& names) const {
    std::vector<Located> requests;
    for (const std::string& name : names) requests.push_back({name, {}});
    return ModuleTree(*shelf.tree, shelf.folder, ModprobeRules::read(tree_))
        .closure(requests, false);
  }

  // As modprobe would pass them.
  std::string options_of(const std::string& name) const {
    Strings options;
    for (const Strings& line : read_config_folder(tree_, "modprobe.d")) {
      if (line.size() < 3 || line[0] != "options" || normal_module_name(line[1]) != name) continue;
      options.insert(options.end(), line.begin() + 2, line.end());
    }
    for (const std::string& line : {run_.command_line, run_.appended}) {
      for (const std::string& word : command_line_words(line)) {
        if (word == "--") break;
        if (normal_module_name(word).starts_with(name + "."))
          options.push_back(word.substr(name.size() + 1));
      }
    }
    return join(options, " ");
  }

  void add(const Shelf& shelf, const std::vector<Module>& modules, bool precedes_image,
           std::vector<vm::ModuleToLoad>& list) {
    for (const Module& module : modules) {
      if (!module.is_loaded || !chosen_.insert(module.name).second) continue;
      // A compressed one goes along unpacked, since not every kernel can unpack it.
      const std::string path = (shelf.folder / module.path).str();
      const bool is_there =
          !precedes_image && shelf.tree == &tree_ && tree_.read(path) == module.data;
      list.push_back({module.name, is_there ? path : "", is_there ? Bytes() : module.data,
                      options_of(module.name)});
    }
  }

  Support configured(const Driver& driver) const {
    return kernel_.config ? kernel_.config->support(driver.option) : Support::unknown;
  }

  Support built_in(const Driver& driver) const {
    const Support stated = configured(driver);
    if (stated != Support::unknown) return stated == Support::yes ? stated : Support::no;
    if (kernel_.symbols.empty()) return Support::unknown;
    return contains(kernel_.symbols.text(), driver.function) ? Support::yes : Support::no;
  }

  // Returns false if the kernel is known to be without it.
  bool provide(const Driver& driver) {
    const Support support = built_in(driver);
    if (support == Support::yes) return true;
    const Shelf ordered{&tree_, tree_.walk("/lib/modules").path};
    for (const Shelf* shelf : {own_ ? &std::as_const(*own_) : nullptr, &spare_,
                               ordered_modules(tree_).empty() ? nullptr : &ordered}) {
      if (shelf == nullptr || !shelf->holds(driver.module)) continue;
      const std::vector<Module> modules = closure(*shelf, {driver.module});
      const auto fits = [&](const Module& one) { return one.info.release == kernel_.release; };
      if (!kernel_.release.empty() && !std::ranges::all_of(modules, fits)) continue;
      add(*shelf, modules, run_.root.has_value(), run_.drivers);
      return true;
    }
    return support == Support::unknown;
  }

  [[noreturn]] void refuse(const Driver& driver, const char* need) const {
    const std::string as_module =
        run_.root ? "`pack inject IMAGE --kernel PACKAGE` keeps a kernel's modules beside the image"
                  : fmt::format("add `{}` to `kernel.modules` in the manifest", driver.module);
    const std::string in_kernel = fmt::format("set CONFIG_{}=y", driver.option);
    fail("missing-driver",
         "{} needs the driver {}, which is neither built into kernel {} nor among the image's "
         "modules\n  {}",
         need, driver.module, kernel_.release,
         configured(driver) == Support::no ? in_kernel : as_module + ", or " + in_kernel);
  }

  void require(const Driver& driver, const char* need) {
    if (!provide(driver)) refuse(driver, need);
  }

  void require_built_in(const Driver& part, const char* need) const {
    if (built_in(part) != Support::no) return;
    fail("missing-driver", "{} needs {}, which kernel {} lacks\n  set CONFIG_{}=y", need,
         part.module, kernel_.release, part.option);
  }

  // A kernel for Firecracker often has no PCI.
  void choose_bus(const char* need) {
    if (provide(kPci)) return;
    if (!provide(kMmio)) refuse(kPci, need);
    const bool reads_command_line =
        built_in(kMmio) == Support::yes && built_in(kMmioByCommandLine) == Support::yes;
    run_.devices.bus =
        reads_command_line ? vm::Bus::mmio_by_command_line : vm::Bus::mmio_by_firmware;
  }

  const Tree& tree_;
  std::optional<Shelf> own_;
  const Shelf spare_;
  const Kernel& kernel_;
  vm::GuestRun& run_;
  std::set<std::string> chosen_;
};

}  // namespace

void choose_modules(const Tree& tree, const Tree& spare, const Kernel& kernel, vm::GuestRun& run) {
  ModuleChooser chooser(tree, spare, kernel, run);
  chooser.add_drivers();
  chooser.add_those_of_manifest();
}

}  // namespace pack::verify
