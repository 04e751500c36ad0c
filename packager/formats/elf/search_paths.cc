#include "formats/elf/search_paths.h"

#include <fnmatch.h>

#include <algorithm>

namespace pack::inline formats {
namespace {

using namespace std::string_view_literals;

void read_ld_conf(const FileSystem& root, const std::string& path, Strings& seen, Strings& dirs) {
  const Walk at = root.walk(path);
  const std::optional<Bytes> text = root.read(path);
  if (!text || has(seen, at.path.str())) return;
  seen.push_back(at.path.str());
  for (const std::string_view line : split(text->view(), '\n')) {
    const Strings parts = words(line.substr(0, line.find('#')));
    if (parts.empty()) continue;
    if (parts[0].starts_with('/')) {
      add_once(dirs, std::string(trim(line.substr(0, line.find('#')))));
    }
    for (size_t i = 1; parts[0] == "include" && i < parts.size(); ++i) {
      const std::string glob =
          parts[i].starts_with('/') ? parts[i] : path.substr(0, path.rfind('/') + 1) + parts[i];
      const std::string directory = glob.substr(0, glob.rfind('/') + 1);
      for (const std::string& name : root.list(directory)) {
        if (fnmatch(glob.substr(directory.size()).c_str(), name.c_str(), FNM_PERIOD) == 0) {
          read_ld_conf(root, directory + name, seen, dirs);
        }
      }
    }
  }
}

// glibc keeps them as one run of strings that start and end with a slash: "/lib/\0/usr/lib/\0".
Strings dirs_built_into(std::string_view loader) {
  const auto is_library_dir = [](std::string_view text) {
    return text.starts_with('/') && text.ends_with('/') && contains(text, "/lib") &&
           printable(text) == text;
  };
  Strings best;
  Strings run;
  for (size_t end = find_bytes(loader, "/\0"sv), expected = 0; end != std::string_view::npos;
       end = find_bytes(loader, "/\0"sv, end + 2)) {
    const size_t start = loader.rfind('\0', end) + 1;
    const std::string_view text = loader.substr(start, end + 1 - start);
    if (!is_library_dir(text)) continue;
    if (start != expected) run.clear();
    run.emplace_back(text.substr(0, text.size() - 1));
    if (run.size() > best.size()) best = run;
    expected = end + 2;
  }
  return best;
}

}  // namespace

std::optional<std::string> musl_loader_of(const ElfFile& file) {
  const Linkage& linkage = file.linkage();
  if (contains(linkage.interpreter, "ld-musl-")) return linkage.interpreter;
  const auto is_musl = [](const std::string& name) {
    return name == "libc.so" || name.starts_with("libc.musl-");
  };
  if (!linkage.interpreter.empty() || std::ranges::none_of(linkage.needed, is_musl)) {
    return std::nullopt;
  }
  return fmt::format("/lib/ld-musl-{}.so.1", file.machine_name());
}

Strings glibc_default_dirs(const ElfFile* loader, const ElfFile& program) {
  if (loader != nullptr) {
    struct BuiltIn {
      Strings dirs;
    };
    const Bytes& data = loader->data();
    const auto found = data.fact<BuiltIn>([&] { return BuiltIn{dirs_built_into(data.view())}; });
    if (!found->dirs.empty()) return found->dirs;
  }
  const std::string triplet(names_of(program.arch().value_or(host_arch())).triplet);
  return {"/lib/" + triplet, "/usr/lib/" + triplet, "/lib64", "/usr/lib64", "/lib", "/usr/lib"};
}

Strings musl_dirs(const FileSystem& root, const std::string& interpreter) {
  // /lib/ld-musl-x86_64.so.1 reads /lib/../etc/ld-musl-x86_64.path, with the `..` taken literally.
  const size_t name = interpreter.rfind('/') + 1;
  const size_t prefix = name > 1 ? interpreter.rfind('/', name - 2) + 1 : 0;
  const std::optional<Bytes> list =
      root.read(fmt::format("{}/etc/{}.path", interpreter.substr(0, prefix),
                            interpreter.substr(name, interpreter.find(".so", name) - name)));
  if (!list) return {"/lib", "/usr/local/lib", "/usr/lib"};
  return words(replace_all(list->view(), ":", "\n"));
}

std::multimap<std::string, std::string> read_ld_cache(const FileSystem& root) {
  constexpr size_t kHeaderSize = 48;
  constexpr size_t kEntrySize = 24;
  std::multimap<std::string, std::string> libraries;
  const Bytes file = root.read("/etc/ld.so.cache").value_or(Bytes());
  // Before glibc 2.32 an older table came first.
  const size_t start = find_bytes(file.view(), "glibc-ld.so.cache1.1");
  if (start == std::string_view::npos) return libraries;
  const std::string_view cache = file.view().substr(start);
  const auto text_at = [&](size_t at) { return c_string(cache, load_le<uint32_t>(cache, at)); };
  const size_t count = std::min<size_t>(load_le<uint32_t>(cache, 20), cache.size() / kEntrySize);
  for (size_t i = 0; i < count; ++i) {
    const size_t entry = kHeaderSize + i * kEntrySize;
    // Entries with hardware capabilities suit only some processors.
    if (load_le<uint64_t>(cache, entry + 16) == 0) {
      libraries.emplace(text_at(entry + 4), text_at(entry + 8));
    }
  }
  return libraries;
}

Strings ld_conf_dirs(const FileSystem& root) {
  Strings seen;
  Strings dirs;
  read_ld_conf(root, "/etc/ld.so.conf", seen, dirs);
  return dirs;
}

}  // namespace pack::inline formats
