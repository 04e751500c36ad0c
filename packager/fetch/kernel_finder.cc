#include "fetch/kernel_finder.h"

#include "base/log.h"
#include "fetch/dependencies.h"
#include "formats/archive/file_kind.h"
#include "formats/kernel/package_layout.h"

namespace pack::fetch {
namespace {

class Finder {
 public:
  Finder(const KernelSpec& spec, Sources& sources, const Root& package, std::string name)
      : spec_(spec), sources_(sources), package_name_(std::move(name)) {
    kernel_.package = package;
  }

  Kernel find() && {
    std::optional<Source> image = spec_.image;
    if (spec_.from) {
      const Source from = sources_.follow_metapackage(*spec_.from, "linux-image-");
      package_name_ = from.str();
      if (sources_.has_members(from)) {
        require_whole(from);
        kernel_.package = sources_.root(from);
        kernel_.package_top = top_of(*kernel_.package);
      } else if (!image) {
        image = from;
      }
    }
    find_image(image);
    find_config();
    find_symbols();
    find_modules();
    return std::move(kernel_);
  }

 private:
  // `pack inject` has no manifest to put a key in.
  std::string how_to_name_image() const {
    return spec_.origin.line > 0 ? "with `kernel.image`" : "by giving --kernel the file itself";
  }

  // The parts come along only through apt.
  void require_whole(const Source& from) const {
    if (from.kind != Source::Kind::url &&
        (from.kind != Source::Kind::path || is_dir(from.location))) {
      return;
    }
    const Bytes file = sources_.raw(from);
    const Strings parts =
        is_deb(file.view()) ? kernel_parts(read_deb_control(file, from.str())) : Strings();
    if (parts.empty()) return;
    fail("not-a-kernel",
         "{} is empty: its kernel is in the packages {}\n  name it as `apt:linux-image-...`, or "
         "unpack those into one directory and name that",
         from.str(), join(parts, ", "));
  }

  std::vector<ImagePath> search(const FileSystem& root, const std::string& place,
                                EntryType type) const {
    const std::string pattern =
        kernel_.release.empty() ? place : replace_all(place, "*", kernel_.release);
    return matches_of(root, top_of(root).str() + "/" + pattern, type);
  }

  std::optional<ImagePath> first_in(const Root& root, const Strings& places, EntryType type) const {
    for (size_t i = 0; root && i < places.size(); ++i) {
      const std::vector<ImagePath> found = search(*root, places[i], type);
      if (found.size() == 1) return found[0];
      if (found.empty()) continue;
      Strings names;
      for (const ImagePath& path : found) names.push_back(path.str());
      fail("several-kernels", "{} holds several kernels: {}\n  pick one {}", package_name_,
           join_some(names, 4), how_to_name_image());
    }
    return std::nullopt;
  }

  FoundFile in_package(const ImagePath& path) const {
    return {kernel_.package->load(path), fmt::format("{} in {}", path.relative(), package_name_)};
  }

  // A path that is not on the host may be meant as one inside `from`.
  std::optional<FoundFile> part(const std::optional<Source>& named, const Strings& places) const {
    if (!named) {
      const std::optional<ImagePath> path = first_in(kernel_.package, places, EntryType::file);
      return path ? std::optional(in_package(*path)) : std::nullopt;
    }
    if (kernel_.package && named->kind == Source::Kind::path && !is_present(named->location)) {
      const auto found = matches_of(
          *kernel_.package, kernel_.package_top.str() + "/" + named->typed, EntryType::file);
      if (found.size() == 1) return in_package(found[0]);
    }
    return sources_.file(*named);
  }

  void find_image(const std::optional<Source>& named) {
    const std::optional<FoundFile> file = part(named, image_places(sources_.arch()));
    if (!file && kernel_.package && !spec_.config) {
      fail("no-kernel", "{} holds no kernel image for {}\n  name it {}", package_name_,
           to_string(sources_.arch()), how_to_name_image());
    }
    if (!file) return;
    const KernelImage image = blame(named ? named->origin : spec_.origin, [&] {
      return KernelImage::read(file->entry.data, file->name);
    });
    require_arch(image.arch, file->name);
    Kernel described = kernel_of(image);
    described.package = kernel_.package;
    described.package_top = kernel_.package_top;
    kernel_ = std::move(described);
    if (auto elf = ElfFile::open(image.contents); elf && elf->has_symbol_table()) {
      take_kernel_symbols(kernel_, elf->data(), file->name);
    }
  }

  void require_arch(std::optional<Arch> found, const std::string& name) const {
    if (!found || found == sources_.arch()) return;
    fail("wrong-arch",
         "{} is for {}, but the image is for {}\n  set `arch`, or name another kernel", name,
         to_string(*found), to_string(sources_.arch()));
  }

  void find_config() {
    if (const std::optional<FoundFile> file = part(spec_.config, config_places())) {
      blame(spec_.config ? spec_.config->origin : spec_.origin, [&] {
        kernel_.config = KernelConfig::parse(file->entry.data, file->name);
        require_arch(kernel_.config->arch(), file->name);
      });
    }
  }

  bool take_symbols_from(const Root& root, const std::string& name) {
    for (const std::string& place : debug_places()) {
      for (const ImagePath& path : search(*root, place, EntryType::file)) {
        const Bytes data = root->load(path).data;
        const bool is_flat_image =
            kernel_.image && !has_elf_magic(data) && data == kernel_.image->file;
        if (!is_flat_image &&
            take_kernel_symbols(kernel_, data, fmt::format("{} in {}", path.relative(), name))) {
          return true;
        }
      }
    }
    return false;
  }

  void find_symbols() {
    if (!spec_.debug) {
      if (kernel_.package) take_symbols_from(kernel_.package, package_name_);
      return;
    }
    blame(spec_.debug->origin, [&] {
      const Source source = sources_.follow_metapackage(*spec_.debug, "linux-image-");
      const bool is_package = source.member.empty() &&
                              (source.kind != Source::Kind::path || is_present(source.location)) &&
                              sources_.has_members(source);
      const std::optional<FoundFile> file = is_package ? std::nullopt : part(source, {});
      if (!file) kernel_.debug_package = sources_.root(source);
      if (file ? take_kernel_symbols(kernel_, file->entry.data, file->name)
               : take_symbols_from(kernel_.debug_package, source.str())) {
        return;
      }
      const std::string cause = fmt::format(
          "{} has no usable names for this kernel: it is stripped, a placeholder like Debian's "
          "one-line System.map, or a kallsyms read without privilege",
          source.str());
      if (kernel_.symbols.empty()) {
        fail("no-kernel-names", "{}\n  give a vmlinux, a real System.map, or the -dbg package",
             cause);
      }
      warn_at(spec_.debug->origin, "no-kernel-names",
              "{}\n  the names inside the kernel image are used instead", cause);
    });
  }

  void find_modules() {
    kernel_.module_root =
        spec_.module_tree
            ? sources_.root(sources_.follow_metapackage(*spec_.module_tree, "linux-image-"))
            : kernel_.package;
    if (!kernel_.module_root) return;
    kernel_.module_directory =
        first_in(kernel_.module_root, module_places(), EntryType::dir).value_or(ImagePath());
  }

  const KernelSpec& spec_;
  Sources& sources_;
  std::string package_name_;
  Kernel kernel_;
};

}  // namespace

Kernel load_kernel(const KernelSpec& spec, Sources& sources) {
  return load_kernel(spec, sources, nullptr, "");
}

Kernel load_kernel(const KernelSpec& spec, Sources& sources, const Root& package,
                   const std::string& name) {
  return blame(spec.origin, [&] { return Finder(spec, sources, package, name).find(); });
}

}  // namespace pack::fetch
