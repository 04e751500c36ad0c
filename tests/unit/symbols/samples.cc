#include "samples.h"

#include <cstdlib>

#include "formats/archive/decoder.h"
#include "formats/archive/tarball.h"

namespace pack::symbols::samples {

Bytes released(const std::string& path) {
  static const Tree files = [] {
    const fs::path archive = FIXTURES "/released-1/files.tar.xz";
    return read_archive(decompress_if_needed(read_file(archive), archive), archive);
  }();
  return Bytes(std::string(files.read(path).value().view()));
}

std::string kallsyms_at(uint64_t slide) {
  const uint64_t start = kStext + slide;
  return fmt::format("{:x} T _stext\n{:x} T read\n{:x} T write\n{:x} T _etext\n", start,
                     start + 0x100, start + 0x200, start + 0x300);
}

BundleItem kernel_named(const std::string& release, uint64_t slide) {
  return {.kind = BundleItem::Kind::kernel,
          .name = release,
          .holds = Holds::names,
          .kallsyms = Bytes(kallsyms_at(slide)),
          .has_link_addresses = slide == 0};
}

test::ElfSpec::Section some_dwarf() {
  return {".debug_info", std::string(4, '\0')};
}

ElfFile elf_of(const test::ElfSpec& spec) {
  return ElfFile::open(test::build_elf(spec)).value();
}

KeyedItem keyed(const Bytes& file, const std::string& name) {
  const ElfFile elf = ElfFile::open(file).value();
  return {bundle_key(elf), item_of(elf, name)};
}

KeyedItem program_with_id(const std::string& id, const std::string& name) {
  return keyed(test::build_elf({.build_id = id}), name);
}

Bundle bundle_with(const Items& items) {
  Bundle bundle;
  bundle.add(items);
  return bundle;
}

Holdings holdings(const Items& items) {
  Holdings all;
  for (const auto& [key, item] : items) all[key] = item.name + " " + to_string(item.holds);
  return all;
}

Holdings holdings(const Bundle& bundle) {
  return holdings(bundle.sound_items());
}

Variable::Variable(const char* name, const std::string& value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  setenv(name, value.c_str(), 1);
}

Variable::~Variable() {
  before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_);
}

}  // namespace pack::symbols::samples
