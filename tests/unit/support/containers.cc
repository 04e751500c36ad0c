#include "support/containers.h"

namespace pack::test {

Bytes efi_program_of(const std::vector<std::pair<std::string, std::string>>& sections) {
  constexpr uint32_t kHeader = 0x80;
  constexpr size_t kFileAlignment = 0x200;
  std::string headers = "MZ";
  headers.resize(0x3c);
  append_le(headers, kHeader);
  headers.resize(kHeader);
  headers.append("PE\0\0\x64\x86", 6);
  append_le(headers, static_cast<uint16_t>(sections.size()));
  headers.resize(kHeader + 24);
  std::string contents(2 * kFileAlignment, '\0');
  for (const auto& [name, data] : sections) {
    std::string row = name;
    row.resize(8);
    for (const size_t field :
         {data.size(), size_t{0}, align_up(data.size(), kFileAlignment), contents.size()}) {
      append_le(row, static_cast<uint32_t>(field));
    }
    row.resize(40);
    headers += row;
    contents += data;
    contents.resize(align_up(contents.size(), kFileAlignment));
  }
  return Bytes(contents.replace(0, headers.size(), headers));
}

Bytes dos_disk_of(const std::vector<Bytes>& partitions) {
  constexpr size_t kSector = 512;
  std::string table(0x1BE, '\0');
  std::string disk(kMiB, '\0');
  for (const Bytes& partition : partitions) {
    table.append("\0\0\0\0\x83\0\0\0", 8);
    append_le(table, static_cast<uint32_t>(disk.size() / kSector));
    append_le(table, static_cast<uint32_t>(align_up(partition.size(), kMiB) / kSector));
    disk += partition.view();
    disk.resize(align_up(disk.size(), kMiB));
  }
  table.resize(0x1FE);
  return Bytes(disk.replace(0, kSector, table + "\x55\xAA"));
}

}  // namespace pack::test
