#include "symbols/find/gather.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "formats/archive/decoder.h"
#include "formats/archive/file_kind.h"
#include "formats/elf/join.h"
#include "formats/kernel/modules.h"
#include "symbols/bundle/bundle.h"
#include "symbols/find/debuginfod.h"
#include "symbols/find/kernel_items.h"

namespace pack::symbols {
namespace {

bool is_named_like_a_kernel(const ImagePath& path) {
  const std::string name = path.name().substr(0, path.name().find('-'));
  return has({"vmlinuz", "vmlinux", "bzImage", "Image", "Image.gz"}, name);
}

bool starts_like_elf(const fs::path& path) {
  std::string start(4, '\0');
  return read(open_file(path, O_RDONLY).get(), start.data(), start.size()) > 0 &&
         has_elf_magic(Bytes(start));
}

bool is_split_dwarf(const ElfFile& file) {
  return file.section(".debug_info.dwo") != nullptr && !has_code(file);
}

bool is_text(const Bytes& data) {
  const std::string_view start = data.view().substr(0, 512);
  return start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ||
         start.find('\0') == std::string_view::npos;
}

class Gatherer {
 public:
  Gatherer(const GatherOptions& options, fetch::Sources& sources)
      : options_(options), sources_(sources) {
    for (const fetch::Source& source : options.search)
      places_.roots.push_back(sources.root(source));
    places_.roots.push_back(sources.root(fetch::Source::parse("/", {})));
    if (!sources.context().offline) places_.download = download_debug_file;
    places_.alternate = [this](const std::string& id) { return alternate_with(id); };
  }

  Items gather() && {
    for (const fetch::Source& source : options_.files) take(source);
    if (!options_.path.empty()) rename_the_program();
    for (const Program& program : programs_) add_program(program);
    for (const FoundFile& file : loose_) {
      fail("debug-file-alone",
           "{} has no build id, and belongs to none of the other files\n  add it with its program",
           file.name);
    }
    add_kernels();
    return at_level(items_, options_.level, options_.level);
  }

 private:
  struct Program {
    ElfFile elf;
    FoundFile found;
    std::string path;
    Strings hard_links{};
  };

  void take(const fetch::Source& requested) {
    const fetch::Source source = sources_.follow_metapackage(requested, "linux-image-");
    if (!sources_.has_members(source)) return take_file(sources_.file(source));
    const bool is_local = source.kind == fetch::Source::Kind::path;
    const bool is_folder = is_local && is_dir(source.location);
    if (is_folder || (is_local && !is_deb(sources_.raw(source).view()))) {
      if (const std::optional<Bundle> bundle = Bundle::try_open(source.location)) {
        for (KeyedItem& item : bundle->sound_items()) items_.push_back(std::move(item));
        return;
      }
    }
    const size_t before = programs_.size() + kernels_.size();
    const Root root = sources_.root(source);
    places_.roots.insert(places_.roots.begin(), root);
    program_of_link_group_.clear();
    take_all(source, root);
    if (programs_.size() + kernels_.size() > before) return;
    fail("no-symbols",
         "{} holds no program, library, module, debug file or kernel\n  name one that does",
         source.str());
  }

  void take_all(const fetch::Source& source, const Root& root) {
    const bool is_on_host = source.kind == fetch::Source::Kind::path && is_dir(source.location);
    for (const ImagePath& path : root->files_under(ImagePath())) {
      if (path.str().ends_with(".o")) continue;
      fetch::Source file = source;
      file.location = fs::path(source.location) / path.relative();
      // A build tree has too many files to map them all.
      if (is_on_host && !module_name(path) && !is_named_like_a_kernel(path) &&
          !starts_like_elf(file.location)) {
        continue;
      }
      const Entry entry = root->load(path);
      if (const auto known = program_of_link_group_.find(entry.link_group);
          known != program_of_link_group_.end()) {
        programs_[known->second].hard_links.push_back(path.str());
        continue;
      }
      const size_t number = programs_.size();
      // The DWARF of a build tree names host paths.
      take_member(is_on_host ? sources_.file(file)
                             : FoundFile{entry, fmt::format("{} in {}", path.str(), source.str()),
                                         root, path},
                  path);
      if (entry.link_group != 0 && programs_.size() > number) {
        program_of_link_group_[entry.link_group] = number;
      }
    }
  }

  void take_member(FoundFile found, const ImagePath& path) {
    if (module_name(path)) found.entry.data = decompress_if_needed(found.entry.data, found.name);
    const std::optional<ElfFile> elf = ElfFile::open(found.entry.data);
    if (!elf && is_named_like_a_kernel(path)) {
      try {
        take_kernel(found);
      } catch (const Error& error) {
        warn("file-not-used", "{}", error.what());
      }
    }
    if (elf && (!elf->build_id().empty() || elf->is_loadable())) take_elf(*elf, found, path.str());
  }

  void take_file(FoundFile found) {
    found.entry.data = decompress_if_needed(found.entry.data, found.name);
    const std::optional<ElfFile> elf = ElfFile::open(found.entry.data);
    if (elf && !elf->is_truncated() && !has_code(*elf) && elf->build_id().empty()) {
      loose_.push_back(found);
    } else if (elf) {
      take_elf(*elf, found, found.root ? found.path.str() : found.name);
    } else if (is_text(found.entry.data) && !has_elf_magic(found.entry.data)) {
      lists_.push_back(found);
    } else {
      try {
        take_kernel(found);
      } catch (const Error& error) {
        // What is wrong with a real kernel has a message of its own.
        if (error.diagnostic().id == "not-a-kernel" || has_elf_magic(found.entry.data))
          refuse(found);
        throw;
      }
    }
  }

  [[noreturn]] static void refuse(const FoundFile& found) {
    fail("no-symbols",
         "{} has no symbols that pack can take: it looks like {}\n  give a whole ELF file, a "
         "kernel, its real System.map, or a kallsyms that root has read",
         found.name, describe_contents(found.entry.data.view()));
  }

  void take_elf(const ElfFile& elf, const FoundFile& found, const std::string& path) {
    if (elf.is_truncated())
      fail("damaged-elf", "{} is cut short\n  copy or build it again", found.name);
    if (is_kernel(elf)) return take_kernel(found);
    programs_.push_back({elf, found, path});
  }

  void take_kernel(const FoundFile& found) {
    Kernel kernel = kernel_in(found.entry.data, found.name);
    const ImagePath folder = found.path.parent();
    const bool is_with_modules = folder.name() == kernel.release;
    const std::string config =
        (folder / (is_with_modules ? "config" : "config-" + kernel.release)).str();
    if (const auto text = found.root && !kernel.config ? found.root->read(config) : std::nullopt) {
      kernel.config = KernelConfig::parse(*text, config);
    }
    const auto same = std::ranges::find_if(kernels_, [&](const auto& named) {
      return !kernel.build_id.empty() && named.second.build_id == kernel.build_id;
    });
    if (same == kernels_.end()) {
      kernels_.emplace_back(found.name, std::move(kernel));
      return;
    }
    // An image and its vmlinux, or a stripped vmlinux and its debug file.
    Kernel& known = same->second;
    if (!known.image) known.image = kernel.image;
    if (!known.config) known.config = kernel.config;
    if (known.release.empty()) known.release = kernel.release;
    if (kernel.debug && !(known.debug && known.debug->has_dwarf())) {
      take_kernel_symbols(known, kernel.debug->data(), found.name);
    }
  }

  Bytes alternate_with(const std::string& id) const {
    for (const Program& program : programs_) {
      if (program.elf.build_id() == id) return program.elf.data();
    }
    if (const auto taken = std::ranges::find(items_, id, &KeyedItem::key); taken != items_.end()) {
      return taken->item.elf;
    }
    const std::optional<Bundle> target =
        is_present(options_.target) ? Bundle::try_open(options_.target) : std::nullopt;
    const BundleItem* stored = target ? target->find(id) : nullptr;
    return stored != nullptr ? stored->elf : Bytes();
  }

  void rename_the_program() {
    const auto is_program = [](const Program& program) { return has_code(program.elf); };
    if (const auto count = std::ranges::count_if(programs_, is_program); count != 1) {
      fail("usage", "--path is for one program or library, but there are {}\n  add them one by one",
           count);
    }
    Program& program = *std::ranges::find_if(programs_, is_program);
    program.path = blame({"--path"}, [&] { return ImagePath(options_.path).str(); });
    program.hard_links.clear();
  }

  // One that has no build id to bring the two together.
  std::optional<FoundFile> take_loose_debug_file(const Program& program) {
    const auto it = std::ranges::find_if(loose_, [&](const FoundFile& file) {
      return !debug_mismatch(program.elf, *ElfFile::open(file.entry.data));
    });
    if (it == loose_.end()) return std::nullopt;
    const FoundFile file = *it;
    loose_.erase(it);
    require_debug_file(program.elf, program.found.name, file);
    return file;
  }

  void add_program(const Program& program) {
    std::optional<FoundFile> debug = take_loose_debug_file(program);
    // A stripped module still has a symbol table, but not the names of its static functions.
    const bool has_enough =
        item_of(program.elf, "").holds >= options_.level && !program.elf.is_relocatable();
    if (!debug && has_code(program.elf) && !has_enough) {
      debug = find_debug_file(program.elf, program.found, false, places_);
    }
    BundleItem item =
        item_with_debug_files(program.elf, program.path, program.found, debug, places_);
    if (!item.paths.empty()) {
      item.paths.insert(item.paths.end(), program.hard_links.begin(), program.hard_links.end());
    }
    std::erase_if(loose_, [&](const FoundFile& file) {
      return is_split_dwarf(*ElfFile::open(file.entry.data)) &&
             std::ranges::find(item.split, file.entry.data) != item.split.end();
    });
    if (program.elf.build_id().empty()) {
      warn("by-path",
           "{} has no build id, so other tools find it only by its path, {}\n  link it with "
           "-Wl,--build-id",
           program.found.name, program.path);
    }
    items_.push_back({bundle_key(program.elf), std::move(item)});
  }

  void add_list(const FoundFile& list) {
    const std::string text = decode_text(list.entry.data.view(), list.name);
    if (KallsymsTable::parse(text).empty()) refuse(list);
    if (!contains(text, "_etext"))
      fail("no-kernel-names", "{} is cut short: it has no _etext\n  copy it again", list.name);
    if (kernels_.size() == 1 &&
        take_kernel_symbols(kernels_[0].second, list.entry.data, list.name)) {
      return;
    }

    fail("no-kernel-names",
         "{} does not say which kernel its names are of\n  add it with that kernel's image alone, "
         "or give the kernel's --build-id",
         list.name);
  }

  void add_kernels() {
    if (!options_.build_id.empty()) {
      if (lists_.empty() || !kernels_.empty()) {
        fail("usage", "--build-id is for a System.map or a kallsyms that comes without its kernel");
      }
      kernels_.emplace_back(lists_[0].name, Kernel()).second.build_id = options_.build_id;
    }
    for (const FoundFile& list : lists_) add_list(list);
    for (const auto& [name, kernel] : kernels_) {
      Items items = kernel_items(kernel, options_.level, places_);
      if (kernel.build_id.empty()) {
        fail("no-kernel-names", "no build id was found in the kernel {}\n  add its vmlinux instead",
             name);
      }
      if (items.back().item.holds == Holds::nothing) {
        fail("no-kernel-names",
             "no names were found in the kernel {}\n  add it with its System.map, or add its "
             "vmlinux",
             name);
      }
      for (KeyedItem& item : items) items_.push_back(std::move(item));
    }
  }

  const GatherOptions& options_;
  fetch::Sources& sources_;
  DebugPlaces places_;
  std::vector<Program> programs_;
  // Places in `programs_`, for the hard links of the source that is being taken.
  std::map<uint64_t, size_t> program_of_link_group_;
  // Debug files with no build id.
  std::vector<FoundFile> loose_;
  std::vector<std::pair<std::string, Kernel>> kernels_;
  // System.map files and kallsyms dumps.
  std::vector<FoundFile> lists_;
  Items items_;
};

}  // namespace

Items gather(const GatherOptions& options, fetch::Sources& sources) {
  return Gatherer(options, sources).gather();
}

}  // namespace pack::symbols
