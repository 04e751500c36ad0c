#include "vm/boot_archive.h"

#include <algorithm>

#include "formats/archive/writer.h"
#include "formats/image/layering.h"

namespace pack::vm {
namespace {

constexpr uint64_t kSectorSize = 512;
// An emulated guest would take minutes to read all of a large root filesystem.
constexpr unsigned kSecondsToReadRoot = 10;
constexpr unsigned kMostSecondsToSettle = 60;

class BootArchive {
 public:
  BootArchive(const GuestRun& run, const std::string& key) {
    lay(tree_, ImagePath(GUEST_INIT), Entry::file(guest_program(run.kernel.arch), 0755));
    lay(tree_, ImagePath(GUEST_RECORDER), Entry::symlink("init"));
    lay(tree_, ImagePath(GUEST_CALLER), Entry::symlink("init"));
    order(ORDER_KEY, {key});
    describe_machine(run);
    if (run.own_init) describe_init(*run.own_init);
    describe_work(run);
    lay(tree_, ImagePath(GUEST_ORDERS), Entry::file(Bytes(orders_)));
  }

  const Tree& tree() const { return tree_; }

 private:
  void order(const std::string& name, const Strings& values) {
    for (const std::string& value : values) orders_.append(name + "=" + value).push_back('\0');
  }
  void order_if(bool is_wanted, const char* name, const std::string& value = "") {
    if (is_wanted) order(name, {value});
  }

  void order_modules(const char* name, const std::vector<ModuleToLoad>& modules) {
    for (const ModuleToLoad& module : modules) {
      const std::string copy = module.name + ".ko";
      if (module.path.empty()) lay(tree_, ImagePath(GUEST_HOME) / copy, Entry::file(module.data));
      order(name, {module.name, module.path.empty() ? copy : module.path, module.options});
    }
  }

  void describe_machine(const GuestRun& run) {
    order_modules(ORDER_DRIVERS, run.drivers);
    order_modules(ORDER_MODULES, run.modules);
    order_modules(ORDER_LATE_MODULES, run.late_modules);
    order_if(!run.devices.disks.empty(), ORDER_DEVICES);
    order_if(std::ranges::any_of(run.devices.disks, &VirtioDisk::keeps_writes), ORDER_KEEP_DISKS);
    order_if(!run.devices.forwards.empty(), ORDER_NETWORK);
    if (!run.root) return;
    order(ORDER_ROOT,
          {run.root->type, std::to_string(run.root->offset / kSectorSize), run.root->options});
    order_if(run.root->is_read_only, ORDER_READ_ONLY);
    order_if(run.root->gets_dev, ORDER_MOUNT_DEV);
  }

  void describe_init(const OwnInit& init) {
    order(ORDER_INIT, {init.path});
    order_if(!init.ready.empty(), ORDER_READY);
    order(ORDER_PATIENCE,
          {std::to_string(init.seconds == 0 ? kMostSecondsToSettle
                                            : std::min(init.seconds, kMostSecondsToSettle))});
    order_if(!init.attach.empty(), ORDER_ATTACH, init.attach);
    order_if(init.from_boot, ORDER_FROM_BOOT);
  }

  void describe_work(const GuestRun& run) {
    order_if(run.lists_tree, ORDER_LIST, std::to_string(run.root ? kSecondsToReadRoot : 0));
    order_if(run.console_user.has_value(), ORDER_STAY);
    order(ORDER_COMMAND, run.command);
    order_if(run.on_stream != nullptr, ORDER_STREAMS);
    order(ORDER_SECONDS, {std::to_string(run.command_seconds)});
    for (size_t i = 0; i < run.trials.size(); ++i) {
      const std::string name = ORDER_TRIAL + std::to_string(i);
      order(name, {fmt::format("{:.0f}", run.timeout_seconds / 2 + 1), run.trials[i].input});
      order(name, run.trials[i].command);
    }
    order(ORDER_WANTED, run.wanted);
    order(ORDER_GET, run.requested);
  }

  Tree tree_;
  std::string orders_;
};

}  // namespace

// Our archive goes first: it then runs even if the image's own fails to unpack, and a bootconfig
// stays at the end, where the kernel looks for it.
void write_boot_archive(const GuestRun& run, const std::string& key, const Sink& sink) {
  write_initrd(BootArchive(run, key).tree(), {Codec::none}, 0, sink);
  run.initrd.stream(sink);
}

}  // namespace pack::vm
