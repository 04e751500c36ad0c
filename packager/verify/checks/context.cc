#include "verify/checks/context.h"

#include <algorithm>

#include "formats/image/hard_links.h"
#include "formats/kernel/command_line.h"
#include "kconfig/capabilities.h"
#include "kconfig/fragment.h"

namespace pack::verify {
namespace {

// Each segment is mapped in whole pages, from the same place in a page of the file.
bool fits_pages(const ElfFile& file, uint64_t page) {
  const ElfSegment* last = nullptr;
  for (const ElfSegment& segment : file.segments()) {
    if (segment.size == 0) continue;
    const bool shares_page =
        last != nullptr && segment.address / page * page < last->address + last->size;
    if ((segment.address - segment.offset) % page != 0) return false;
    if (shares_page && last->executable && !segment.executable) return false;
    last = &segment;
  }
  return true;
}

}  // namespace

bool Findings::excuses(const ImagePath& path) const {
  return std::ranges::any_of(allowances_, [&](const Allowance& one) { return one.covers(path); });
}

void Findings::add(Status gravity, const std::string& cause, const std::string& cure,
                   Verdict verdict) {
  const ImagePath path = std::exchange(next_path_, {});
  const Entry* entry = forgiving_ != nullptr ? forgiving_->tree->find(path) : nullptr;
  if (entry != nullptr && entry->is_original) {
    if (gravity == Status::warn && forgiving_->is_quiet_about_originals) {
      return leave_open("`pack verify` has warnings about the image's own files");
    }
    gravity = Status::warn;
  }
  const bool is_excused = excuses(path);
  // Many programs can share one broken library.
  if (!causes_.insert(is_excused ? "excused: " + cause : cause).second) return;
  if (is_excused) ++excused_;
  const bool fails =
      gravity == Status::fail && !is_excused &&
      std::ranges::all_of(allowances_, [](auto& one) { return one.glob.has_value(); });
  findings_.push_back({id_, fails ? Severity::error : Severity::warning, {}, cause, cure});
  verdict_ = std::max(verdict_, verdict);
}

CheckResult Findings::or_pass(const std::string& summary) const {
  if (empty() && left_open_.empty()) return {"", Verdict::yes, summary};
  if (empty()) return could_not_tell(summary + "; " + join(left_open_, "; "));
  CheckResult result{"", verdict_, "", findings_, excused_};
  std::ranges::stable_sort(result.findings, std::greater(), &Diagnostic::severity);
  return result;
}

CheckResult not_applicable(const std::string& why) {
  return {"", Verdict::none, why};
}

CheckResult could_not_tell(const std::string& why) {
  return {"", Verdict::unknown, why};
}

Context::Context(const Subject& checked)
    : subject(checked),
      tree(*checked.tree),
      arch(checked.arch),
      loader_(tree),
      hard_links_(hard_links_of(tree)) {
  elf_files = open_elf_files(tree, subject.initrd != nullptr || subject.is_quiet_about_originals);
  SeenFiles seen;
  for (const auto& [path, file] : elf_files) {
    if (!file.is_truncated() && seen.is_new(*tree.find(path))) whole_elf_files.emplace(path, file);
  }
  const Kernel* kernel = subject.kernel;
  if (!arch && kernel != nullptr && kernel->image) arch = kernel->image->arch;
  if (!arch && kernel != nullptr && kernel->config) arch = kernel->config->arch();
  if (!arch) arch = commonest_arch(elf_files);
  if (kernel != nullptr) kernel_config = kernel->config;
  if (kernel_config) kernel_config->assume(arch.value_or(host_arch()));
  try {
    if (const std::optional<Bytes> text = tree.read(symbols::kIndexPath)) {
      has_index = true;
      index = symbols::DebuginfoIndex::parse(*text);
    }
  } catch (const Error& error) {
    index_error = error.what();
  }
}

const LoadResult& Context::load(const ImagePath& path) {
  const auto known = loads_.find(path);
  return known != loads_.end() ? known->second : loads_[path] = loader_.load(path);
}

bool Context::is_native(const ElfFile& file) const {
  return !arch || file.arch() == arch ||
         (arch == Arch::x86_64 && file.machine_name() == "32-bit x86");
}

std::optional<Fault> Context::kernel_obstacle(const ElfFile& file) const {
  if (arch == Arch::x86_64 && file.machine_name() == "32-bit x86") {
    if (kernel_option("IA32_EMULATION") == Support::no) {
      return Fault{" is 32-bit, which this kernel cannot run",
                   "build it for x86_64, or set CONFIG_IA32_EMULATION=y"};
    }
    if (kernel_option("IA32_EMULATION_DEFAULT_DISABLED") == Support::yes &&
        !boots_with("ia32_emulation")) {
      return Fault{" is 32-bit, which this kernel runs only with `ia32_emulation=true`",
                   "build it for x86_64, or put that into CONFIG_CMDLINE"};
    }
  }
  const uint64_t page = page_size();
  if (file.arch() != Arch::aarch64 || fits_pages(file, page)) return std::nullopt;
  return Fault{
      fmt::format(" is laid out for smaller pages than this kernel's {}", human_size(page)),
      fmt::format("link it with -Wl,-z,max-page-size={}", page)};
}

// Documentation/arch/arm64/booting.rst has the flags of an Image.
uint64_t Context::page_size() const {
  const Kernel* kernel = subject.kernel;
  const std::string_view image =
      kernel != nullptr && kernel->image ? kernel->image->contents.view() : "";
  const uint64_t stated =
      part_of(image, 0x38).starts_with("ARM\x64") ? load_le<uint64_t>(image, 24) >> 1 & 3 : 0;
  if (stated == 3 || kernel_option("ARM64_64K_PAGES") == Support::yes) return 64 * kKiB;
  return stated == 2 || kernel_option("ARM64_16K_PAGES") == Support::yes ? 16 * kKiB : 4 * kKiB;
}

bool Context::boots_with(const std::string& parameter) const {
  Strings lines{kernel_config ? kernel_config->value("CMDLINE") : "", subject.command_line};
  for (const IgvmGuest& one : subject.igvm_guests) lines.push_back(one.command_line);
  return std::ranges::any_of(lines, [&](const std::string& line) {
    return has(command_line_words(line), parameter) ||
           !has({"0", "n", "N", "false", "off", "none"},
                parameter_value(line, parameter).value_or("off"));
  });
}

Support Context::kernel_option(const std::string& option) const {
  return kernel_config ? kernel_config->support(option) : Support::unknown;
}

Support Context::kernel_support(const std::string& capability) const {
  return kernel_config ? kconfig::judge(*kernel_config, capability).support : Support::unknown;
}

std::string Context::how_to_enable(const std::string& capability) const {
  return kernel_config ? kconfig::how_to_enable(*kernel_config, capability) : "";
}

std::string Context::shown(const ImagePath& path) const {
  const Entry* entry = tree.find(path);
  if (entry == nullptr) return path.str();
  Strings notes;
  if (entry->origin.line != 0) notes.push_back(entry->origin.str());
  if (const auto names = hard_links_.find(entry->link_group); names != hard_links_.end()) {
    Strings others = names->second;
    std::erase(others, path.str());
    // Among hundreds of applets, the one in another directory is most likely the program itself.
    std::ranges::stable_partition(
        others, [&](const std::string& name) { return ImagePath(name).parent() != path.parent(); });
    if (!others.empty()) notes.push_back("also named " + join_some(others, 2));
  }
  return notes.empty() ? path.str() : fmt::format("{} ({})", path.str(), join(notes, "; "));
}

std::optional<std::string> script_interpreter(const Entry& entry) {
  // The kernel reads 256 bytes, and takes a carriage return for part of the name.
  std::string_view line = entry.data.view().substr(0, 256);
  if (!line.starts_with("#!")) return std::nullopt;
  line.remove_prefix(std::min(line.find_first_not_of(" \t", 2), line.size()));
  return std::string(line.substr(0, line.find_first_of(std::string_view(" \t\n\0", 4))));
}

}  // namespace pack::verify
