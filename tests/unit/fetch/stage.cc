#include "fetch/stage.h"

#include <algorithm>
#include <cstdlib>

#include "base/hash.h"
#include "formats/archive/writer.h"
#include "formats/image/layering.h"
#include "support/elf_builder.h"

namespace pack::fetch {
namespace {

std::string ar_member_of(const std::string& name, const std::string& data) {
  return fmt::format("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n{}{}", name, 0, 0, 0, 644, data.size(),
                     data, data.size() % 2 == 0 ? "" : "\n");
}

std::string banner_of(const std::string& release) {
  return "Linux version " + release + " (builder) #1\n";
}

Outcome apt_success(const std::string& output = "") {
  return {0, false, output, ""};
}

}  // namespace

std::string tarball_of(const StagedFiles& files) {
  Tree tree;
  for (const auto& [path, text] : files) lay(tree, ImagePath(path), Entry::file(Bytes(text)));
  std::string tarball;
  write_tarball(tree, {Codec::none}, 0, [&](std::string_view data) { tarball += data; });
  return tarball;
}

std::string arm_image_of(const std::string& release) {
  std::string header(0x40, '\0');
  header[0x18] = 0b1010;
  return header.replace(0x38, 4, "ARM\x64") + banner_of(release);
}

std::string vmlinux_of(const std::string& release, const std::string& build_id) {
  return std::string(
      test::build_elf({.type = ET_EXEC,
                       .build_id = build_id,
                       .functions = {{"_stext"}, {"start_kernel"}, {"banner", banner_of(release)}}})
          .view());
}

std::string told(const Diagnostic& diagnostic) {
  return diagnostic.id.empty() ? "" : diagnostic.id + " " + diagnostic.message();
}

std::string refusal_of(const std::function<void()>& work) {
  return told(test::thrown_by(work));
}

std::string StagedApt::publish(const std::string& name, const std::string& version,
                               const StagedFiles& files, const std::string& depends) {
  const std::string control =
      fmt::format("Package: {}\nVersion: {}\nArchitecture: amd64\n{}", name, version,
                  depends.empty() ? "" : "Depends: " + depends + "\n");
  std::string deb = "!<arch>\n" + ar_member_of("debian-binary", "2.0\n") +
                    ar_member_of("control.tar", tarball_of({{"control", control}})) +
                    ar_member_of("data.tar", tarball_of(files));
  archive.insert(archive.begin(), {name, version, deb});
  return deb;
}

Outcome StagedApt::answer(const Command& command) {
  const Strings& argv = last_argv = command.argv;
  if (has(argv, "indextargets")) return apt_success(host_sources);
  if (has(argv, "update")) {
    ++updates;
    if (!update_error.empty()) return {100, false, "", update_error};
    lists_ = archive;
    return apt_success();
  }
  if (has(argv, "pkgnames")) {
    std::string names;
    for (const Package& package : lists_) names += package.name + "\n";
    return apt_success(names);
  }
  const auto is_requested = [&](const Package& package) {
    return argv.back() == package.name || argv.back() == package.name + "=" + package.version;
  };
  const auto found = std::ranges::find_if(lists_, is_requested);
  if (found == lists_.end()) return {100, false, "", "E: No packages found\n"};
  if (has(argv, "show")) {
    return apt_success(
        fmt::format("Package: {}\nVersion: {}\nArchitecture: amd64\nSize: {}\nSHA256: {}\n",
                    found->name, found->version, found->deb.size(), sha256(found->deb)));
  }
  if (has(argv, "--print-uris")) {
    return apt_success(
        fmt::format("'https://me:secret@mirror.invalid/{0}.deb' {0}.deb 1\n", found->name));
  }
  if (std::ranges::none_of(archive, is_requested)) return {100, false, "", "E: 404 Not Found\n"};
  ++downloads;
  write_file(command.directory / "package.deb", found->deb);
  return apt_success();
}

Stage::Stage()
    : run_program_(run_program,
                   [this](const Command& command) {
                     return programs.at(fs::path(command.argv[0]).filename())(command);
                   }),
      download_(download, [this](const std::string& url) { return Bytes(served.at(url)); }) {
  programs["apt-get"] = programs["apt-cache"] = std::bind_front(&StagedApt::answer, &apt);
  make_directories(here);
  fs::current_path(here);
  set_variable("PACK_CACHE_DIR", (top / "cache").c_str());
  for (const char* name : {"PACK_CACHE_SIZE", "DEBUGINFOD_URLS", "SOURCE_DATE_EPOCH"}) {
    set_variable(name, nullptr);
  }
}

Stage::~Stage() {
  for (const auto& [name, value] : variables_before_) {
    set_variable(name, value ? value->c_str() : nullptr);
  }
  std::error_code ignored;
  fs::current_path(directory_before_, ignored);
}

void Stage::set_variable(const std::string& name, const char* value) {
  const char* before = std::getenv(name.c_str());
  variables_before_.try_emplace(
      name, before != nullptr ? std::optional<std::string>(before) : std::nullopt);
  if (value != nullptr) {
    setenv(name.c_str(), value, 1);
  } else {
    unsetenv(name.c_str());
  }
}

void Stage::allow_real_program(const std::string& name) {
  programs[name] = real_run_program_;
}

void Stage::put(const StagedFiles& files) {
  for (const auto& [path, text] : files) write_file(fs::absolute(path), text);
}

std::string Stage::text_of(const fs::path& file) {
  return std::string(read_file(file).view());
}

std::string Stage::logged(std::string_view id) const {
  return join(log.messages(id), "\n");
}

StagedRun::StagedRun(const Options& options)
    : context{Cache(Cache::default_root()), Inputs("."), LockFile("m.lock", options.locked),
              options.offline},
      sources(context, options.arch, options.apt) {}

Source staged_source(const std::string& text, const std::string& member, const std::string& hash) {
  Source source = Source::parse(text, {"m.yaml", 7});
  source.member = member;
  source.sha256 = hash;
  return source;
}

}  // namespace pack::fetch
