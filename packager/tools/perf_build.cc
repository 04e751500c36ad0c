#include "tools/perf_build.h"

#include <algorithm>

#include "base/hash.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/release.h"
#include "fetch/host_root.h"
#include "formats/archive/extract.h"
#include "formats/image/layering.h"
#include "tools/elfutils_gap.h"
#include "tools/perf.h"

namespace pack::tools {
namespace {

// Change it when the steps below give another binary from the same source and options.
constexpr int kRecipe = 2;
constexpr const char* kLinkFlags = "-static -Wl,--build-id,--eh-frame-hdr,--strip-debug";

// Debian 12 has no riscv64 port, and later suites' static libraries do not link with its cross
// compiler. A perf without them records just as well; the host does the unwinding.
bool has_libraries(Arch arch) {
  return arch != Arch::riscv64 || arch == host_arch();
}

Strings make_variables(Arch arch) {
  Strings variables{"WERROR=0", "prefix=/usr", "PYTHON=python3", "srcdir=/usr/share/perf"};
  // With libcap, perf tells root that kernel addresses are restricted on a kernel without
  // MULTIUSER.
  std::string off =
      "LIBPERL LIBPYTHON SLANG GTK2 LIBAUDIT LIBBPF LIBCRYPTO LIBNUMA JVMTI LIBBABELTRACE "
      "LIBDEBUGINFOD LIBBFD SDT JEVENTS LIBCAP LIBUNWIND LIBLLVM CAPSTONE LIBPFM4 SHELLCHECK "
      "PERF_READ_VDSO32 PERF_READ_VDSOX32 RUST BABELTRACE2";
  if (!has_libraries(arch)) off += " LIBELF LIBTRACEEVENT ZLIB LZMA LIBZSTD";
  for (const std::string& feature : words(off)) variables.push_back("NO_" + feature + "=1");
  if (arch != host_arch()) {
    variables.push_back(fmt::format("ARCH={}", names_of(arch).kernel));
    variables.push_back(fmt::format("CROSS_COMPILE={}-", names_of(arch).triplet));
  }
  return variables;
}

// Returns the compiler.
std::string require_toolchain(Arch arch) {
  const ArchNames& names = names_of(arch);
  const bool is_cross = arch != host_arch();
  std::string compiler = is_cross ? fmt::format("{}-gcc", names.triplet) : "gcc";
  require_program(compiler, is_cross
                                ? fmt::format("gcc-{} libc6-dev-{}-cross",
                                              replace_all(names.triplet, "_", "-"), names.debian)
                                : "gcc libc6-dev");
  for (const char* program : {"make", "flex", "bison", "python3", "pkg-config"}) {
    require_program(program, program);
  }
  return compiler;
}

// The host's -dev packages serve its own architecture; for another, apt fetches them.
void unpack_libraries(Arch arch, fetch::SourceContext& context, const Origin& origin,
                      const fs::path& into) {
  fetch::Sources sources(context, arch);
  Tree merged;
  for (const char* package : {"libelf-dev", "libdw-dev", "zlib1g-dev", "liblzma-dev", "libbz2-dev",
                              "libzstd-dev", "libtraceevent-dev"}) {
    const Root root = sources.root(fetch::Source::parse(fmt::format("apt:{}", package), origin));
    lay_tree(merged, ImagePath(), fetch::read_all(*root, ImagePath()), {});
  }
  extract_tree(merged, into, 0);
}

// perf would ask the kernel's Makefile, which does not work in a part of the tree.
std::string version_file(const Bytes& makefile) {
  std::map<std::string, std::string> values;
  for (const std::string_view line : split(makefile.view().substr(0, kKiB), '\n')) {
    const Strings parts = words(line);
    if (parts.size() == 3 && parts[1] == "=") values.emplace(parts[0], parts[2]);
  }
  return fmt::format("#define PERF_VERSION \"{}.{}.{}{}\"\n", values["VERSION"],
                     values["PATCHLEVEL"], values["SUBLEVEL"], values["EXTRAVERSION"]);
}

// perf needs a twentieth of a kernel tree.
Tree needed_source(const FileSystem& root, const std::string& name) {
  for (const std::string& file : root.list("/usr/src")) {
    if (!file.starts_with("linux-source-") || !contains(file, ".tar")) continue;
    note("building-perf", "unpacking {}", file);
    const Bytes tarball = root.read("/usr/src/" + file).value_or(Bytes());
    return needed_source(read_archive(unwrap_archive(tarball, file), file), name);
  }
  const std::string top = top_of(root, {"tools"}).relative();
  if (!root.read(top + "/tools/perf/Makefile.perf")) {
    fail("not-kernel-source",
         "{} is not kernel source: it has no tools/perf\n  give a kernel tree, its tarball, or "
         "apt:linux-source",
         name);
  }
  Strings parts{"tools", "scripts", "include", "lib", "kernel/bpf", "Makefile"};
  for (const std::string& arch : root.list(top + "/arch")) {
    for (const char* part : {"include", "tools", "entry/syscalls", "lib"}) {
      parts.push_back(fmt::format("arch/{}/{}", arch, part));
    }
  }
  Tree needed;
  for (const std::string& part : parts) {
    const Walk at = root.walk(fmt::format("{}/{}", top, part));
    if (!at.found()) continue;
    if (at.type == EntryType::dir) {
      lay_tree(needed, ImagePath(part), fetch::read_all(root, at.path), {});
    } else {
      lay(needed, ImagePath(part), root.load(at.path));
    }
  }
  const Bytes version =
      root.read(top + "/PERF-VERSION-FILE")
          .value_or(Bytes(version_file(root.read(top + "/Makefile").value_or(Bytes()))));
  lay(needed, ImagePath("PERF-VERSION-FILE"), Entry::file(version));
  for (const char* unwanted : {"testing", "perf/perf", "perf/PERF-VERSION-FILE",
                               "perf/FEATURE-DUMP", "build/feature/*.bin"}) {
    remove_matching(needed, ImagePath(fmt::format("/tools/{}", unwanted)));
  }
  // Objects of an earlier build in the tree would be taken for ours.
  for (const char* leftover : {"*.o", "*.a", ".*.cmd", ".*.d"}) {
    remove_matching(needed, ImagePath("/**") / leftover);
  }
  return needed;
}

[[noreturn]] void report_failure(const Outcome& outcome, Arch arch, const Cache& cache) {
  const fs::path log = cache.folder("logs") / fmt::format("perf-{}.log", to_string(arch));
  replace_file(log, outcome.output + outcome.errors);
  std::string first_error = quote_tail(outcome.errors, 3);
  for (const std::string_view line : split(outcome.errors, '\n')) {
    const Strings signs{"error:", "Error:", "*** ", "cannot find", "undefined reference"};
    if (std::ranges::none_of(signs, [&](const std::string& s) { return contains(line, s); }))
      continue;
    first_error = quote_tail(line, 1);
    break;
  }
  fail("perf-build-failed",
       "perf did not build{}\n  the whole log is {}; `pack doctor` says what the build may lack",
       first_error, log.native());
}

Bytes compile(const fetch::Source& source, Arch arch, fetch::Sources& sources) {
  const std::string compiler = require_toolchain(arch);
  const TempDir work;
  if (work.path().native().find_first_of(" \t\n'\"$#:;&|()<>*?`\\") != std::string::npos) {
    fail("perf-build-failed",
         "perf's makefiles cannot work under {}\n  set TMPDIR to a path with no spaces or "
         "punctuation",
         temp_root().native());
  }
  const std::string dir = work.path();
  // Paths are relative where they end up in the binary, so that it is the same each time.
  std::string compile_flags = fmt::format("-ffile-prefix-map={}=.", dir);
  std::string link_flags = fmt::format("{} -L{}", kLinkFlags, dir);
  Strings environment{"MAKEFLAGS", "MFLAGS", "CFLAGS",        "CPPFLAGS", "LDFLAGS",
                      "CC",        "ARCH",   "CROSS_COMPILE", "O",        "DEBUG"};
  if (arch != host_arch() && has_libraries(arch)) {
    unpack_libraries(arch, sources.context(), source.origin, work / "sysroot");
    const std::string libraries = fmt::format("{}/sysroot/usr/lib/{}", dir, names_of(arch).triplet);
    compile_flags += fmt::format(
        " -isystem {0}/sysroot/usr/include -isystem {0}/sysroot/usr/include/traceevent", dir);
    link_flags += " -L" + libraries;
    environment.push_back("PKG_CONFIG_LIBDIR=" + libraries + "/pkgconfig");
  }
  extract_tree(needed_source(*sources.root(source), source.str()), work / "linux", 0);
  // perf 6.1 asks for libebl, which elfutils no longer ships, and without it silently drops libdw.
  write_file(work / "libebl.a", "!<arch>\n");
  if (const auto object = fill_elfutils_gap(compiler, link_flags, work.path())) {
    link_flags += " " + object->native();
  }

  Command make{.argv = {"make", "-f", "Makefile.perf", fmt::format("-j{}", jobs()),
                        "EXTRA_CFLAGS=" + compile_flags, "LDFLAGS=" + link_flags},
               .directory = work / "linux/tools/perf",
               .environment = environment};
  for (const std::string& variable : make_variables(arch)) make.argv.push_back(variable);
  // perf insists on a python3-config, though it links no Python.
  make.argv.insert(make.argv.end(), {"PYTHON_CONFIG=false", "perf"});
  make.watch = [](std::string_view output, double seconds) {
    progress("building perf: {} steps in {:.0f} s", std::ranges::count(output, '\n'), seconds);
    return true;
  };
  note("building-perf", "building a static perf for {} from {}; this takes a minute or two, once",
       to_string(arch), source.str());
  const Outcome outcome = run_program(make);
  if (outcome.status != 0) report_failure(outcome, arch, sources.context().cache);
  return read_file(work / "linux/tools/perf/perf");
}

void require_complete(const Bytes& binary, Arch arch) {
  if (const auto defect = perf_defect(binary, arch))
    fail("perf-build-failed", "the perf that was built {}", *defect);
  if (!has_libraries(arch)) return;
  const PerfFeatures features = perf_features(binary);
  Strings lost;
  Strings packages;
  const auto require = [&](bool is_there, const char* feature, const char* package) {
    if (is_there) return;
    lost.emplace_back(feature);
    packages.emplace_back(package);
  };
  require(features.dwarf_unwinding, "DWARF unwinding",
          "libdw-dev libelf-dev zlib1g-dev liblzma-dev libbz2-dev");
  require(features.zstd, "zstd", "libzstd-dev");
  require(features.trace || arch == Arch::riscv64, "`trace`", "libtraceevent-dev");
  if (lost.empty()) return;
  fail("perf-build-failed",
       "perf built, but silently without {}\n  on Debian, `apt-get install {}`", join(lost, " or "),
       join(packages, " "));
}

// The prefix stays: lock files find their perf by it.
std::string key_for(Arch arch, const std::string& what) {
  return fmt::format("perf recipe 1 {} {}", to_string(arch), what);
}

BuiltPerf described_by(const Json& record, const Bytes& binary) {
  BuiltPerf perf{binary, record["from"].text(), {}};
  for (const Json& remote : record["remotes"].items()) {
    perf.remotes.push_back(fetch::remote_from_json(remote));
  }
  return perf;
}

std::optional<BuiltPerf> released_perf(Arch arch) {
  const std::optional<fs::path> file = release_file(to_string(arch) + "/perf");
  if (!file) return std::nullopt;
  const std::string described = file->native() + ".json";
  const Json record = Json::parse(read_file(described).view(), described);
  BuiltPerf perf = described_by(record, read_file(*file));
  if (sha256(perf.binary) != record["sha256"].text()) {
    fail("bad-perf",
         "{} is not the perf that came with pack\n  install pack again; for a perf of your own, "
         "pass --tool perf=FILE",
         file->native());
  }
  perf.came_with_pack = true;
  return perf;
}

std::optional<BuiltPerf> find_built(const Cache& cache, const std::string& key) {
  const std::optional<Bytes> text = cache.find(key);
  if (!text) return std::nullopt;
  const Json record = Json::parse(text->view(), "the cache");
  const std::optional<Bytes> binary = cache.find_content(record["sha256"].text());
  return binary ? std::optional(described_by(record, *binary)) : std::nullopt;
}

void remember(const BuiltPerf& perf, Arch arch, Strings names, const Cache& cache) {
  const Bytes record(perf.to_json().dump());
  names.push_back("binary " + cache.store_content(perf.binary));
  for (const std::string& what : names) cache.store(key_for(arch, what), record);
}

std::string name_in(const fs::path& project) {
  return "chosen in " + fs::weakly_canonical(fs::absolute(project / ".")).native();
}

// A tree has no hash of its own, so this hashes what perf is built from.
std::string hash_of_tree(const Tree& needed) {
  std::string hashes;
  for (const auto& [path, entry] : needed) hashes += path.str() + sha256(entry.data);
  return sha256(hashes);
}

}  // namespace

Json BuiltPerf::to_json() const {
  Json listed = Json::array();
  for (const fetch::Remote& remote : remotes) listed.push(fetch::to_json(remote));
  return Json::object({{"sha256", sha256(binary)}, {"from", from}, {"remotes", listed}});
}

BuiltPerf build_perf(const fetch::Source& requested, Arch arch, fetch::SourceContext& context,
                     const fetch::AptSettings& apt) {
  // Its own record of inputs: a build that finds perf in the cache must report the same ones.
  fetch::SourceContext own{context.cache, fetch::Inputs("."), context.lock, context.offline};
  fetch::Sources sources(own, host_arch(), apt);
  const fetch::Source source = sources.follow_metapackage(requested, "linux-source-");
  const bool is_tree = source.kind == fetch::Source::Kind::path && is_dir(source.location);
  const std::string source_hash =
      is_tree ? hash_of_tree(needed_source(*sources.root(source), source.str()))
              : sha256(sources.raw(source));
  const std::string recipe = fmt::format("from {} by {} with {} {}", source_hash, kRecipe,
                                         kLinkFlags, join(make_variables(arch), " "));

  const Fd lock =
      lock_exclusively(context.cache.folder("perf-" + to_string(arch)), "building perf");
  std::optional<BuiltPerf> perf = find_built(context.cache, key_for(arch, recipe));
  if (!perf) {
    const std::vector<fetch::Remote>& remotes = own.inputs.remotes();
    const std::string from = source.kind == fetch::Source::Kind::apt
                                 ? remotes.back().package + " " + remotes.back().version
                                 : fs::path(source.location).filename().native();
    const Bytes binary = compile(source, arch, sources);
    require_complete(binary, arch);
    perf = BuiltPerf{binary, from, remotes};
  }
  const bool is_default = requested.str() == kDefaultPerfSource && apt.empty();
  remember(*perf, arch, is_default ? Strings{recipe, "default"} : Strings{recipe}, context.cache);
  return *perf;
}

std::optional<BuiltPerf> cached_perf(const Cache& cache, Arch arch, const std::string& hash) {
  std::optional<BuiltPerf> released = released_perf(arch);
  if (released && sha256(released->binary) == hash) return released;
  return find_built(cache, key_for(arch, "binary " + hash));
}

void choose_for_project(const BuiltPerf& perf, Arch arch, const Cache& cache,
                        const fs::path& project) {
  remember(perf, arch, {name_in(project)}, cache);
}

std::optional<BuiltPerf> usual_perf(const Cache& cache, Arch arch, const fs::path& project) {
  std::optional<BuiltPerf> perf = find_built(cache, key_for(arch, name_in(project)));
  if (!perf) perf = released_perf(arch);
  return perf ? perf : find_built(cache, key_for(arch, "default"));
}

}  // namespace pack::tools
