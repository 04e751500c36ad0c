#include "tools/catalogue.h"

#include <algorithm>

#include "formats/archive/decoder.h"
#include "formats/archive/file_kind.h"
#include "formats/archive/initrd.h"
#include "formats/archive/newc.h"
#include "formats/archive/tarball.h"
#include "formats/disk/finished_image.h"
#include "formats/elf/elf_file.h"
#include "formats/yaml/yaml.h"

namespace pack::tools {
namespace {

constexpr int kDeepestNesting = 8;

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

// Empty if none matches.
std::string match_signatures(const Bytes& program) {
  static const Node signatures = parse_shipped_yaml("manifests/builtin/signatures.yaml");
  for (const Node& tool : signatures.members()) {
    const auto found = [&](const Node& text) { return contains(program.view(), text.text()); };
    if (std::ranges::all_of(tool.items(), found)) return tool.key;
  }
  program.release();
  return "";
}

// The first is a message of ash, dash and hush, so a BusyBox that has no shell lacks it.
bool is_shell(std::string_view program) {
  return std::ranges::any_of(std::array{"job control turned off", "no job control in this shell",
                                        "won't have full job control", "ZSH_PATCHLEVEL"},
                             [&](const char* message) { return contains(program, message); });
}

// A codec is told by two bytes, as the kernel does it, so other data may start like a stream. lzma
// has no magic number at all, but the usual tools leave the size in its header open.
bool is_surely_a_stream(std::string_view data) {
  for (const char* magic : {"\x1f\x8b\x08", "\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18", "\xfd\x37zXZ",
                            "\x02\x21\x4c\x18", "\x04\x22\x4d\x18", "BZh", "\x89LZO"}) {
    if (data.starts_with(magic)) return true;
  }
  return load_le<int64_t>(data, 5) == -1;
}

// A script that unpacks itself has its payload after some line.
std::optional<size_t> payload_of_script(std::string_view text) {
  for (size_t at = 0; text.starts_with("#!") && (at = text.find('\n', at)) != text.npos;) {
    const std::string_view rest = text.substr(++at);
    const bool is_text = rest.starts_with("BZh") && !part_of(rest, 4).starts_with("1AY&SY");
    if (is_zip(rest) || (is_surely_a_stream(rest) && !is_text)) return at;
  }
  return std::nullopt;
}

// Looks through a file, and all that is packed in it, until `found` has a tool.
void recognise(const Bytes& data, int depth, Recognition& found) {
  if (!found.tool.empty()) return;
  if (has_elf_magic(data)) {
    const std::optional<ElfFile> elf = ElfFile::open(data);
    if (elf && elf->is_relocatable()) return;
    found.has_shell = found.has_shell || is_shell(data.view());
    found.tool = match_signatures(data);
    return;
  }
  if (depth == kDeepestNesting) {
    found.obstacle = fmt::format("something in it is packed {} times over", depth);
    return;
  }
  const std::string_view bytes = data.view();
  if (const std::optional<size_t> payload = payload_of_script(bytes))
    recognise(data.slice(*payload), depth + 1, found);
  // An unpacker passes over a member that a later one replaces, and over what follows the end.
  if (found.tool.empty() && contains(bytes, "\177ELF")) found.tool = match_signatures(data);
  if (!found.tool.empty()) return;
  const std::optional<Codec> codec = is_tar(bytes) ? std::nullopt : detect_codec(bytes);
  if (codec == Codec::lzo && !is_surely_a_stream(bytes)) return;
  if (const std::optional<Fault> container = closed_container(bytes)) {
    found.obstacle = fmt::format("{} is {}, which pack cannot open",
                                 depth == 0 ? "it" : "something in it", container->cause);
    return;
  }
  try {
    if (const auto files = files_inside(data, "it")) {
      for (const ArchivedFile& file : *files) recognise(file.data, depth + 1, found);
      return;
    }
    if (bytes.starts_with("07070") || first_decoded_piece(data).starts_with("07070")) {
      const Initrd inner = read_initrd(data, "it");
      for (const ArchivedFile& file : inner.all_files()) recognise(file.data, depth + 1, found);
      if (inner.problems.empty()) return;
      // A lone stream is read again below, and mere text may start with those digits.
      const bool is_settled =
          codec ? inner.segments.at(0).size == data.size()
                : inner.segments.at(0).members == 0 && !contains(bytes, kTrailerName);
      if (inner.problems.back().kind == UnpackProblem::Kind::stops && !is_settled) {
        found.obstacle = "a cpio archive cannot be read to its end";
      }
    }
    if (codec) return recognise(decompress(*codec, data), depth + 1, found);
    if (!is_archive(data)) return;
    for (const auto& [path, entry] : read_archive(unwrap_archive(data, "it"), "it")) {
      recognise(entry.data, depth + 1, found);
    }
  } catch (const DecodeError& error) {
    if (is_surely_a_stream(bytes)) found.obstacle = fmt::format("a stream {}", error.what());
  } catch (const Error& error) {
    found.obstacle = error.diagnostic().cause;
  }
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

Recognition recognise_tool(const Bytes& data) {
  Recognition found;
  recognise(data, 0, found);
  return found;
}

}  // namespace pack::tools
