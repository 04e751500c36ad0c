#pragma once

#include <string>

#include "assemble/output/build.h"
#include "fetch/stage.h"
#include "formats/archive/writer.h"
#include "support/elf_builder.h"

namespace pack::assemble {

// A stage for manifests. They are for x86_64, and take nothing from the host's root.
class Workbench : public fetch::Stage {
 protected:
  Workbench() { make_directories(here / "root"); }

  // `body` starts on line 2 of m.yaml.
  static Manifest manifest_of(const std::string& body, const Strings& features = {}) {
    put({{"bench.yaml", "arch: x86_64\nsysroot: root\ncontents: []\nsymbols: {guest: keep}\n"},
         {"m.yaml", "version: 1\n" + body + "\nextends: bench.yaml\n"}});
    return load_manifest("m.yaml", features);
  }

  static Resolved resolved(const std::string& body, const Strings& features = {}) {
    const Manifest manifest = manifest_of(body, features);
    Session session(manifest, {});
    return resolve(manifest, session.sources());
  }

  static std::string refusal(const std::string& body, const Strings& features = {}) {
    return fetch::refusal_of([&] { resolved(body, features); });
  }

  static std::string elf(const test::ElfSpec& spec) {
    return std::string(test::build_elf(spec).view());
  }

  static std::string static_program(const std::string& build_id = "aa01") {
    return elf({.type = ET_EXEC, .build_id = build_id});
  }

  // It has the messages by which pack knows a perf.
  static std::string perf_program(bool with_trace = true) {
    return elf({.type = ET_EXEC,
                .build_id = "9e4f",
                .sections = {{".rodata",
                              "perf record [<options>] [<command>] [ perf record: Captured and "
                              "wrote PERF_EXEC_PATH unwind: failed with buildid-mmap "},
                             {".more", with_trace ? "perf trace [<options>] [<command>]" : "-"}}});
  }

  static std::string initrd_of(const Tree& tree) {
    std::string image;
    write_initrd(tree, {Codec::none}, 0, [&](std::string_view data) { image += data; });
    return image;
  }

  static std::string text_in(const Tree& tree, const std::string& path) {
    return std::string(tree.read(path).value_or(Bytes::borrow("(no such file)")).view());
  }

  // "PATH", "PATH -> TARGET" or "PATH/" for all but the parents that nobody named.
  static Strings outline(const Tree& tree) {
    Strings lines;
    for (const auto& [path, entry] : tree) {
      if (entry.reason == kImpliedParent) continue;
      lines.push_back(path.str() + (entry.is_dir() ? "/" : "") +
                      (entry.is_symlink() ? " -> " + entry.target : ""));
    }
    return lines;
  }
};

inline Strings failed_checks(const std::vector<verify::CheckResult>& checks) {
  Strings failed;
  for (const verify::CheckResult& check : checks) {
    if (check.status() == verify::Status::fail) failed.push_back(check.id + ": " + check.message());
  }
  return failed;
}

// For whole builds into out/, with a static program at hand.
class AssembleBuild : public Workbench {
 protected:
  AssembleBuild() {
    put({{"app", static_program()}});
    options.output = "out";
  }

  // Gives the checks that failed.
  Strings run(const std::string& body) const {
    return failed_checks(build(manifest_of(body), options).checks);
  }
  std::string build_refusal(const std::string& body) const {
    return fetch::refusal_of([&] { run(body); });
  }
  static Json json_in(const std::string& file) { return Json::parse(text_of(file), file); }
  static Tree image_in(const std::string& file) { return read_initrd(read_file(file), file).tree; }

  const std::string bootable = "contents: [{program: /init, from: app}]\n";
  BuildOptions options;
};

}  // namespace pack::assemble
