// Will the kernel get to a running init?

#include <algorithm>

#include "formats/archive/file_kind.h"
#include "formats/image/hard_links.h"
#include "verify/checks/context.h"
#include "verify/checks/env_call.h"

namespace pack::verify {
namespace {

// The kernel's limit on scripts that are interpreted by scripts.
constexpr int kDeepestInterpreter = 4;

std::optional<Fault> why_elf_will_not_run(Context& context, const ImagePath& path,
                                          const ElfFile& elf) {
  if (elf.is_truncated()) return Fault{path.str() + " is cut short", "copy or build it again"};
  if (!elf.is_loadable()) {
    return Fault{path.str() + " is an object or debug file, not a program", "link it"};
  }
  if (!elf.can_be_run()) {
    return Fault{path.str() + " is a shared library, not a program", "name a program"};
  }
  if (!context.is_native(elf)) {
    const std::string wanted = to_string(context.arch.value_or(host_arch()));
    return Fault{fmt::format("{} is for {}, but the image is for {}", path.str(),
                             elf.machine_name(), wanted),
                 "build it for " + wanted};
  }
  if (const auto obstacle = context.kernel_obstacle(elf))
    return Fault{path.str() + obstacle->cause, obstacle->cure};
  const LoadResult& loaded = context.load(path);
  for (const MissingFile& missing : loaded.missing) {
    if (!missing.is_optional) {
      return Fault{
          fmt::format("{} needs {}, which is missing", path.str(), missing.name),
          "add that file to the image; in a manifest, `program:` brings all that a program needs"};
    }
  }
  if (!loaded.errors.empty()) {
    return Fault{loaded.errors[0], "use the libraries that it was built against"};
  }
  return std::nullopt;
}

// Follows execve: to the file, and through each `#!` to a program.
std::optional<Fault> why_will_not_run(Context& context, const std::string& name, int depth = 0) {
  const Fault carriage_return{"the `#!` line ends with a carriage return",
                              "save the script with Unix line endings"};
  if (name.ends_with('\r')) return carriage_return;
  const Walk at = context.tree.walk(name);
  if (!at.found(EntryType::file)) {
    const bool indirect = at.path.str() != name;
    return Fault{
        indirect ? fmt::format("{} does not resolve: {}", name, at.obstacle()) : at.obstacle(),
        "add it to the image"};
  }
  const Entry entry = context.tree.load(at.path);
  if (!entry.is_executable()) {
    return Fault{fmt::format("{} has mode {}, so it is not executable", context.shown(at.path),
                             entry.octal_mode()),
                 "give it `mode: \"0755\"`"};
  }
  if (const auto elf = context.elf_files.find(at.path); elf != context.elf_files.end()) {
    return why_elf_will_not_run(context, at.path, elf->second);
  }
  const std::optional<std::string> interpreter = script_interpreter(entry);
  if (!interpreter) {
    const bool hidden_by_mark = entry.data.view().starts_with("\xEF\xBB\xBF#!");
    return Fault{fmt::format("{} is neither ELF nor a `#!` script: it looks like {}", at.path.str(),
                             describe_contents(entry.data.view())),
                 hidden_by_mark ? "save it without the byte-order mark"
                                : "start a script with `#!` and its interpreter"};
  }
  if (depth == kDeepestInterpreter) {
    return Fault{"`#!` lines lead from script to script without end",
                 "name a program in one of them"};
  }
  std::optional<Fault> obstacle = why_will_not_run(context, *interpreter, depth + 1);
  const std::optional<EnvCall> call = obstacle ? std::nullopt : EnvCall::of(entry, *interpreter);
  if (call && call->splits && contains(context.tree.read(*interpreter)->view(), "BusyBox v")) {
    obstacle = {"BusyBox's env has no -S", "name the interpreter by its path"};
  } else if (call && call->program.ends_with('\r')) {
    obstacle = carriage_return;
  } else if (call && !call->program.empty()) {
    const auto program = call->find(context.tree, *interpreter, name == context.subject.init);
    obstacle =
        program
            ? why_will_not_run(context, *program, depth + 1)
            : Fault{
                  fmt::format("env will look for `{}`, which is not in the image", call->program),
                  contains(call->program, " ") ? "write `env -S` to pass it arguments" : "add it"};
  }
  if (obstacle) {
    obstacle->cause =
        fmt::format("{} is a script, and {}", context.shown(at.path), obstacle->cause);
  }
  return obstacle;
}

// Interpreters import these, and many have a `#!` line that was meant for their author's machine.
bool is_module_of_an_interpreter(const ImagePath& path) {
  Strings folders;
  for (ImagePath up = path.parent(); !up.is_root(); up = up.parent())
    folders.push_back(up.name().substr(0, up.name().find_last_not_of("0123456789.") + 1));
  const auto is_in_path = [&](const char* folder) { return has(folders, folder); };
  return has({".py", ".pl", ".pm", ".rb", ".js", ".tcl", ".lua"},
             fs::path(path.name()).extension().native()) &&
         path.parent().name() != "bin" &&
         std::ranges::any_of(std::array{"python", "perl", "perl-base", "ruby", "node_modules",
                                        "tcl", "tcltk", "lua"},
                             is_in_path) &&
         (is_in_path("lib") || is_in_path("share"));
}

// Another program may go by its name, so it is told by the messages of its own panics.
bool is_underhill_init(const ElfFile& init) {
  return contains(init.data().view(), "failed to open /dev/kmsg") &&
         contains(init.data().view(), "failed to load modules: ");
}

// What OpenHCL's init cannot do without, as in openhcl/underhill_init/src/lib.rs.
void judge_underhill_init(Context& context, Findings& findings) {
  const auto require = [&](const char* path, EntryType type, const char* cure) {
    const Walk at = context.tree.walk(path);
    if (at.found(type)) return;
    findings.about(ImagePath(path))
        .fail(fmt::format("OpenHCL's init stops without the {} {}: {}",
                          type == EntryType::character ? "device" : to_string(type), path,
                          at.obstacle()),
              cure);
  };
  // It opens these before it mounts /dev.
  require("/dev/null", EntryType::character, "add it as device c 1 3");
  require("/dev/kmsg", EntryType::character, "add it as device c 1 11");
  require("/dev/ttyprintk", EntryType::character, "add it as device c 5 3");
  require("/lib/modules", EntryType::dir, "add it, even if it stays empty");
  // It makes these if they are absent, and mounts something on them.
  for (const char* path : {"/proc", "/sys"}) {
    if (context.tree.walk(path, false).found())
      require(path, EntryType::dir, "remove what is there");
  }
  constexpr const char* kMainProgram = "/bin/openvmm_hcl";
  if (const auto obstacle = why_will_not_run(context, kMainProgram)) {
    findings.about(ImagePath(kMainProgram))
        .fail(fmt::format("OpenHCL's init cannot start {}: {}", kMainProgram, obstacle->cause),
              obstacle->cure);
  }
}

}  // namespace

CheckResult check_init(Context& context, Findings& findings) {
  const Subject& subject = context.subject;
  const Walk at = context.tree.walk(subject.init);
  const ImagePath path = context.tree.walk(subject.init, false).path;
  if (!context.tree.walk(subject.init, false).found()) {
    if (subject.init_is_optional && !subject.is_initrd) {
      return not_applicable(fmt::format("there is no {}, and none was asked for", subject.init));
    }
    // The kernel tries these next, unless it was told which to start.
    for (const char* next : {"/etc/init", "/bin/init", "/bin/sh"}) {
      if (subject.is_initrd || subject.init != kRootInit || why_will_not_run(context, next))
        continue;
      findings.about(path).warn(
          fmt::format("there is no {}, so the kernel starts {}", kRootInit, next),
          "add an init, or name the real one with --init and boot with init=");
      return findings.or_pass("");
    }
    Strings others;
    for (const char* other : {"/init", "/underhill-init", "/sbin/init", "/linuxrc"}) {
      if (context.tree.read(other)) others.emplace_back(other);
    }
    findings.about(path).add(
        subject.init_is_optional ? Status::warn : Status::fail,
        fmt::format("there is no {}, so the image cannot boot by itself", subject.init),
        others.empty()
            ? "add it, or name the real init with `init:` or --init"
            : fmt::format("if {} is the init, say so with `init:` or --init, and boot with {}=",
                          others[0], subject.is_initrd ? "rdinit" : "init"));
    return findings.or_pass("");
  }
  if (const auto obstacle = why_will_not_run(context, subject.init)) {
    findings.about(path).fail("init will not start: " + obstacle->cause, obstacle->cure);
    return findings.or_pass("");
  }
  const auto elf = context.elf_files.find(at.path);
  if (elf == context.elf_files.end()) {
    const Support scripts = context.kernel_support("scripts");
    if (scripts == Support::no || scripts == Support::module) {
      findings.about(path).fail(subject.init + " is a `#!` script, which this kernel cannot run",
                                "set CONFIG_BINFMT_SCRIPT=y, or use a program as init");
    }
    return findings.or_pass(subject.init + " is a script, and its interpreter is there");
  }
  if (context.kernel_support("elf") == Support::no) {
    findings.about(path).fail(subject.init + " is an ELF program, which this kernel cannot run",
                              context.how_to_enable("elf"));
  }
  if (subject.init == kOpenhclInit && is_underhill_init(elf->second)) {
    judge_underhill_init(context, findings);
  }
  if (context.load(at.path).needs_proc) {
    findings.about(path).fail(
        subject.init +
            " finds a library through $ORIGIN, which needs /proc, and nothing has mounted that yet",
        "link it statically, or with an absolute RUNPATH");
  }
  return findings.or_pass(fmt::format("{} is a {} {} program", subject.init,
                                      elf->second.is_static() ? "static" : "dynamic",
                                      elf->second.machine_name()));
}

CheckResult check_scripts(Context& context, Findings& findings) {
  SeenFiles seen;
  Strings scripts;
  for (const auto& [path, entry] : context.tree) {
    if (!entry.is_executable() || !script_interpreter(entry) || is_module_of_an_interpreter(path))
      continue;
    if (seen.is_new(entry)) scripts.push_back(path.str());
    // Packages keep examples and optional helpers there.
    const Status gravity = path.is_within(ImagePath("/usr/share")) ? Status::warn : Status::fail;
    if (!seen.is_new(entry, to_string(gravity))) continue;
    if (const auto obstacle = why_will_not_run(context, path.str())) {
      findings.about(path).add(gravity, obstacle->cause,
                               obstacle->cure + ", or `remove` the script");
    }
  }
  if (scripts.empty()) return findings.or_pass("there are no scripts");
  if (context.kernel_support("scripts") == Support::no) {
    findings.warn("this kernel cannot run `#!` scripts: " + join_some(scripts, 3),
                  context.how_to_enable("scripts") + ", or start them as `sh FILE`");
  }
  return findings.or_pass(
      count_of(scripts.size(), "script has its interpreter", "scripts have their interpreters"));
}

CheckResult check_console(Context& context, Findings& findings) {
  if (!context.subject.is_initrd) return not_applicable("this is not an initrd");
  constexpr const char* kCure = "add `{node: /dev/console, device: c 5 1}`";
  const ImagePath path("/dev/console");
  const Walk named = context.tree.walk("/dev/console", false);
  const Walk at = context.tree.walk("/dev/console");
  const Entry* dev = context.tree.find(ImagePath("/dev"));
  const bool left_to_kernel = named.found()
                                  ? context.tree.load(named.path).origin == kBuiltIntoKernel
                                  : dev == nullptr || dev->is_dir();
  if (left_to_kernel) {
    const std::optional<KernelConfig>& config = context.kernel_config;
    if (!config || config->support("INITRAMFS_SOURCE") == Support::unknown) {
      return could_not_tell(
          "/dev/console is left to the kernel, and no config says that it has the default built-in "
          "archive");
    }
    if (!config->value("INITRAMFS_SOURCE").empty()) {
      findings.about(path).add(
          Status::warn,
          "the image has no /dev/console, and this kernel's built-in archive is not the default "
          "one that brings it",
          kCure, Verdict::unknown);
    }
    return findings.or_pass("the kernel's built-in archive brings /dev/console");
  }
  if (!at.found(EntryType::character)) {
    findings.about(path).fail(
        fmt::format(
            "/dev/console is no character device, so init would start with no input or output: {}",
            at.obstacle()),
        kCure);
  }
  const Entry console = context.tree.load(named.found() ? named.path : ImagePath());
  if (console.type == EntryType::character && (console.major != 5 || console.minor != 1)) {
    findings.about(path).fail(
        "/dev/console is not device 5,1, but the kernel makes that node first and keeps its "
        "numbers",
        "make /dev/console a symlink to the device that you want");
  }
  return findings.or_pass("/dev/console is a character device");
}

}  // namespace pack::verify
