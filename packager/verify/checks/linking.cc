// Will each program start?

#include <algorithm>

#include "formats/elf/search_paths.h"
#include "formats/image/hard_links.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

bool is_runnable_program(const Context& context, const ImagePath& path, const ElfFile& file) {
  return file.is_program() && context.tree.find(path)->is_executable() &&
         !is_firmware_or_debug_data(path);
}

std::string describe(const Context& context, const MissingFile& missing) {
  Strings dirs;
  for (const SearchDir& dir : missing.dirs) add_once(dirs, dir.path);
  const std::string where = contains(missing.name, "/")
                                ? ": " + context.tree.walk(missing.name).obstacle()
                                : ", which is not in " + join(dirs, ", ");
  return fmt::format("{} needs {}{}{}", context.shown(missing.needed_by),
                     missing.is_interpreter ? "the interpreter " : "", missing.name, where);
}

// What is mounted or made at boot cannot be judged from the image.
bool appears_at_run_time(const ImagePath& path) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"/proc", "/sys", "/dev", "/run", "/tmp", "/var",
                                         "/sysroot", "/root"},
      [&](const char* top) { return path.is_within(ImagePath(top)); });
}

}  // namespace

CheckResult check_programs(Context& context, Findings& findings) {
  SeenFiles seen;
  size_t programs = 0;
  for (const auto& [path, entry] : context.tree) {
    if (!has_elf_magic(entry.data) || is_firmware_or_debug_data(path) || !seen.is_new(entry))
      continue;
    const auto elf = context.elf_files.find(path);
    if (elf == context.elf_files.end() || elf->second.is_truncated()) {
      findings.about(path).add(entry.is_executable() ? Status::fail : Status::warn,
                               context.shown(path) + " is an ELF file that is cut short or damaged",
                               "copy or build it again");
      continue;
    }
    const bool is_program = is_runnable_program(context, path, elf->second);
    if (is_program) ++programs;
    // A 32-bit library harms nobody, but every program that loads one for smaller pages fails.
    if (const auto obstacle = context.kernel_obstacle(elf->second);
        obstacle && (is_program || elf->second.arch())) {
      findings.about(path).fail(context.shown(path) + obstacle->cause, obstacle->cure);
    }
    if (is_program && !context.is_native(elf->second)) {
      findings.about(path).fail(
          fmt::format("{} is for {}, but the image is for {}", context.shown(path),
                      elf->second.machine_name(), to_string(context.arch.value_or(host_arch()))),
          "build it for the image's architecture; if it is only data, make it not executable");
    }
  }
  if (programs > 0 && context.kernel_support("elf") == Support::no) {
    findings.fail("this kernel cannot run ELF programs", context.how_to_enable("elf"));
  }
  return findings.or_pass(count_of(programs, "program") +
                          (context.arch ? " for " + to_string(*context.arch) : ""));
}

CheckResult check_libraries(Context& context, Findings& findings) {
  std::set<ImagePath> loaded;
  std::set<std::string> names;
  SeenFiles seen;
  size_t dynamic = 0;
  for (const auto& [path, file] : context.elf_files) {
    if (!is_runnable_program(context, path, file) || file.is_static() || !context.is_native(file)) {
      continue;
    }
    // Each name is loaded, since $ORIGIN depends on its directory, but a fault is told once.
    const Entry& entry = *context.tree.find(path);
    if (seen.is_new(entry)) ++dynamic;
    const LoadResult& result = context.load(path);
    loaded.insert(result.loaded.begin(), result.loaded.end());
    for (const MissingFile& missing : result.missing) {
      if (!missing.is_optional && seen.is_new(context.tree.load(missing.needed_by), missing.name)) {
        findings.about(missing.needed_by)
            .fail(describe(context, missing),
                  "add the file to the image; in a manifest, `program:` brings all that a program "
                  "needs");
      }
    }
    for (const std::string& error : result.errors) {
      if (!seen.is_new(entry, replace_all(error, path.str(), ""))) continue;
      findings.about(path).fail(error, "use the libraries that it was built against");
    }
  }
  // Nothing says who opens the other libraries, or with what search path.
  for (const auto& [path, entry] : context.tree) names.insert(path.name());
  for (const auto& [path, file] : context.elf_files) {
    if (!file.is_loadable() || file.is_program() || loaded.contains(path) ||
        is_firmware_or_debug_data(path)) {
      continue;
    }
    for (const std::string& name : file.linkage().needed) {
      const bool is_musl = name.starts_with("libc.") && musl_loader_of(file);
      if (!names.contains(name) && !is_musl && !contains(name, "/") &&
          seen.is_new(*context.tree.find(path), name)) {
        findings.about(path).warn(
            fmt::format("{} cannot be opened with dlopen: it needs {}", context.shown(path), name),
            "add that to the image, or take this library out; a manifest does so with `program:` "
            "or `remove`");
      }
    }
  }
  return findings.or_pass(
      dynamic == 0 ? "no program is dynamic"
                   : fmt::format("{} and {}", count_of(dynamic, "dynamic program"),
                                 count_of(loaded.size(), "library resolve", "libraries resolve")));
}

CheckResult check_links(Context& context, Findings& findings) {
  std::map<std::string, std::string> needed_by{{context.subject.init, "the kernel"}};
  for (const auto& [path, file] : context.elf_files) {
    if (!is_runnable_program(context, path, file)) continue;
    for (const MissingFile& missing : context.load(path).missing) {
      if (missing.is_optional) continue;
      if (contains(missing.name, "/")) needed_by[missing.name] = path.str();
      for (const SearchDir& dir : missing.dirs) {
        needed_by[dir.path + "/" + missing.name] = path.str();
      }
    }
  }
  for (const auto& [path, entry] : context.tree) {
    if (!entry.is_executable()) continue;
    if (const auto interpreter = script_interpreter(entry)) needed_by[*interpreter] = path.str();
  }
  std::map<ImagePath, std::string> needed_links;
  for (const auto& [name, user] : needed_by) {
    needed_links[context.tree.walk(name, false).path] = user;
  }

  size_t links = 0;
  for (const auto& [path, entry] : context.tree) {
    if (!entry.is_symlink()) continue;
    ++links;
    const Walk at = context.tree.walk(path.str());
    if (at.found()) continue;
    const std::string cause =
        fmt::format("the link {} leads nowhere: {}", context.shown(path), at.obstacle());
    const std::string folder = path.parent().name();
    if (const auto user = needed_links.find(path); user != needed_links.end()) {
      findings.about(path).fail(fmt::format("{}, and {} needs it", cause, user->second),
                                "add its target");
    } else if (at.end == Walk::End::too_many_links ||
               ((folder == "bin" || folder == "sbin" || contains(path.name(), ".so")) &&
                !appears_at_run_time(at.path))) {
      findings.about(path).warn(cause, "add its target, or `remove` the link");
    }
  }
  return findings.or_pass(
      fmt::format("of {}, none that is needed dangles", count_of(links, "symlink")));
}

}  // namespace pack::verify
