#include "tools/catalogue.h"

#include <algorithm>

#include "formats/archive/decoder.h"
#include "formats/archive/file_kind.h"
#include "formats/archive/initrd.h"
#include "formats/archive/tarball.h"
#include "formats/elf/elf_file.h"
#include "formats/yaml/yaml.h"

namespace pack::tools {
namespace {

constexpr int kDeepestNesting = 4;

const Node& catalogue() {
  static const Node document = parse_shipped_yaml("manifests/builtin/tools.yaml");
  return document;
}

ToolTrial read_trial(const Node* node) {
  if (node == nullptr) return {};
  const auto text = [&](const char* key) { return join(node->texts(key), ""); };
  ToolTrial trial{{}, text("input"), text("expect"), text("shows"), text("sign")};
  for (const Node& command : node->at("run").items()) {
    Strings& argv = trial.commands.emplace_back();
    for (const Node& word : command.items()) argv.push_back(word.text());
  }
  return trial;
}

std::optional<std::string> match_signatures(const Bytes& program) {
  static const Node signatures = parse_shipped_yaml("manifests/builtin/signatures.yaml");
  for (const Node& tool : signatures.members()) {
    const auto found = [&](const Node& text) { return contains(program.view(), text.text()); };
    if (std::ranges::all_of(tool.items(), found)) return tool.key;
  }
  program.release();
  return std::nullopt;
}

std::optional<std::string> recognise(const Bytes& data, int depth) {
  if (has_elf_magic(data)) {
    const std::optional<ElfFile> elf = ElfFile::open(data);
    return elf && elf->is_relocatable() ? std::nullopt : match_signatures(data);
  }
  if (depth == kDeepestNesting) return std::nullopt;
  try {
    if (data.view().starts_with("07070") || first_decoded_piece(data).starts_with("07070")) {
      const Initrd inner = read_initrd(data, "");
      for (const ArchivedFile& file : inner.all_files()) {
        if (auto tool = recognise(file.data, depth + 1)) return tool;
      }
      if (inner.problems.empty()) return std::nullopt;
      // What a kernel would refuse, other tools may still unpack.
      if (data.view().starts_with("07070")) return match_signatures(data);
    }
    if (const auto codec = detect_codec(data.view())) {
      return recognise(decompress(*codec, data), depth + 1);
    }
    if (!is_archive(data)) return std::nullopt;
    for (const auto& [path, entry] : read_archive(unwrap_archive(data, ""), "")) {
      if (auto tool = recognise(entry.data, depth + 1)) return tool;
    }
  } catch (const DecodeError&) {
    // It only began like compressed data.
  } catch (const Error&) {
    if (is_tar(data.view())) return match_signatures(data);
  }
  return std::nullopt;
}

}  // namespace

Strings catalogue_names() {
  Strings names;
  for (const Node& tool : catalogue().members()) names.push_back(tool.key);
  return names;
}

std::optional<CatalogueTool> find_tool(const std::string& name) {
  const Node* tool = catalogue().find(name);
  if (tool == nullptr) return std::nullopt;
  return CatalogueTool{name,
                       tool->at("summary").text(),
                       tool->at("source").text(),
                       tool->texts("links"),
                       tool->texts("needs"),
                       parse_size(tool->at("size").text()),
                       tool->find("keeps-names") != nullptr,
                       read_trial(tool->find("trial"))};
}

std::vector<InstalledTool> find_installed_tools(const FileSystem& image) {
  std::vector<InstalledTool> installed;
  for (const std::string& name : catalogue_names()) {
    for (const char* directory : {"/usr/bin/", "/bin/", "/usr/sbin/", "/sbin/"}) {
      const std::optional<Bytes> file = image.read(directory + name);
      // Other programs are called `trace` too.
      if (!file || (name == "trace" && match_signatures(*file) != "perf")) continue;
      installed.push_back({find_tool(name).value(), directory + name});
      break;
    }
  }
  return installed;
}

std::optional<std::string> recognise_tool(const Bytes& data) {
  return recognise(data, 0);
}

}  // namespace pack::tools
