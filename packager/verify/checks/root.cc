// Can the kernel mount this root filesystem, and does the format keep all that the files have?

#include "formats/disk/squashfs.h"
#include "formats/image/hard_links.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

// One of the options must be on.
struct Need {
  std::string what;
  Strings options;
};

std::vector<Need> needs_of(const Subject& subject) {
  std::vector<Need> needs{{"a driver for a virtual disk",
                           {"VIRTIO_BLK", "VIRTIO_PMEM", "SCSI_VIRTIO", "BLK_DEV_NVME",
                            "HYPERV_STORAGE", "XEN_BLKDEV_FRONTEND", "ATA", "BLK_DEV_PMEM"}}};
  if (!subject.partition_table.empty()) {
    needs.push_back({fmt::format("support for {} partitions", subject.partition_table),
                     {subject.partition_table == "GPT" ? "EFI_PARTITION" : "MSDOS_PARTITION"}});
  }
  if (subject.filesystem == "ext4") {
    needs.push_back({"ext4", {"EXT4_FS"}});
    if (subject.is_plain_ext2) needs.back().options.emplace_back("EXT2_FS");
    return needs;
  }
  static const std::map<Codec, std::string> kCodecs{{Codec::none, "ZLIB"}, {Codec::gzip, "ZLIB"},
                                                    {Codec::xz, "XZ"},     {Codec::zstd, "ZSTD"},
                                                    {Codec::lz4, "LZ4"},   {Codec::lzma, "LZMA"}};
  needs.push_back({"SquashFS", {"SQUASHFS"}});
  for (const Codec codec : subject.codecs) {
    needs.push_back({"SquashFS with " + to_string(codec == Codec::none ? Codec::gzip : codec),
                     {"SQUASHFS_" + kCodecs.at(codec)}});
  }
  return needs;
}

Support best_support(const Context& context, const Strings& options) {
  Support best = Support::no;
  for (const std::string& option : options) {
    Support support = context.kernel_option(option);
    // A virtio device is found through one of these.
    if (contains(option, "VIRTIO")) {
      support = std::min(support, std::max(context.kernel_option("VIRTIO_PCI"),
                                           context.kernel_option("VIRTIO_MMIO")));
    }
    best = std::max(best, support);
  }
  return best;
}

}  // namespace

CheckResult check_root(Context& context, Findings& findings) {
  const Subject& subject = context.subject;
  if (subject.is_initrd) return not_applicable("this is an initrd");
  if (subject.filesystem.empty()) return not_applicable("these files are in no filesystem yet");
  if (!context.kernel_config) return could_not_tell("no kernel config is known");
  Strings built_in;
  Strings modules;
  for (const auto& [what, options] : needs_of(subject)) {
    const Support support = best_support(context, options);
    const bool is_disk = options[0] == "VIRTIO_BLK";
    const std::string settings =
        fmt::format("CONFIG_{}=y{}", options[0], is_disk ? " CONFIG_VIRTIO_PCI=y" : "");
    if (support == Support::no) {
      findings.fail(fmt::format("the kernel cannot mount the image: it lacks {}", what),
                    "set " + settings);
    }
    if (support == Support::unknown) {
      findings.leave_open("the config is a fragment, and does not say whether the kernel has " +
                          what);
    }
    // Most monitors offer only virtio, whatever else is built in.
    const bool is_module = support == Support::module ||
                           (is_disk && best_support(context, {options[0]}) == Support::module);
    (is_module ? modules : built_in).push_back(is_module ? settings : what);
  }
  if (!modules.empty() && findings.empty()) {
    findings.warn(
        "this kernel mounts the image only from an initrd that loads its modules, as "
        "pack's own boot does",
        "to boot it with none, set " + join(modules, " "));
  }
  return findings.or_pass("the kernel has " + join(built_in, ", "));
}

CheckResult check_attributes(Context& context, Findings& findings) {
  const Subject& subject = context.subject;
  if (subject.initrd != nullptr) return not_applicable("only a build can lose any");
  const char* const format = subject.is_initrd ? "an initrd" : "SquashFS";
  SeenFiles seen;
  std::map<std::string, Strings> lost;
  for (const auto& [path, entry] : context.tree) {
    if (!entry.extended_attributes || !seen.is_new(entry)) continue;
    for (const auto& [name, value] : *entry.extended_attributes) {
      if (!subject.is_initrd &&
          (subject.filesystem != "squashfs" || squashfs_holds_attribute(name))) {
        continue;
      }
      if (name == kFileCapabilities) {
        findings.about(path).fail(
            fmt::format("{} would lose its file capabilities, which {} cannot hold",
                        context.shown(path), format),
            "write a root filesystem with --format; if only root runs it, pass `--allow "
            "attributes`");
      } else if (!name.starts_with("user.") && !findings.excuses(path)) {
        lost[name].push_back(path.str());
      }
    }
  }
  for (const auto& [name, paths] : lost) {
    findings.warn(
        fmt::format("{} cannot hold the attribute {} of {}", format, name, join_some(paths, 3)),
        "--format ext4 and tar keep it");
  }
  return findings.or_pass("no file loses a capability, a label or an access list");
}

}  // namespace pack::verify
