// Writes what pack-record adds to a stream, as recorder_protocol.h describes it.
#pragma once

#include <fmt/core.h>

#include "base/hash.h"
#include "base/text.h"
#include "formats/perfdata/recording_writer.h"

namespace pack::inline formats {

inline std::string data_note(const std::string& kind, const std::string& data) {
  std::string name = NOTE_MARK + kind;
  name.resize(sizeof(DataNote));
  return RecordingWriter::record(NOTE_RECORD, 0, name + data);
}

// In LZ4's format, with nothing but literals.
inline std::string block_of(const std::string& records, PackedHeader header = {}) {
  std::string block = packed(header) + static_cast<char>(std::min<size_t>(records.size(), 15) << 4);
  if (records.size() >= 15) {
    block.append((records.size() - 15) / 255, '\xff');
    block += static_cast<char>((records.size() - 15) % 255);
  }
  return block + records;
}

// Without the second copies.
struct LineWriter {
  void add(const std::string& block, unsigned flags) {
    if ((flags & kSamplePacket) != 0) ++counts.samples;
    if ((flags & kVitalPacket) != 0) ++counts.vital_packets;
    const std::string packet = packed(counts) + block;
    for (size_t at = 0; at < packet.size(); at += 44) {
      const unsigned ends = (at == 0 ? unsigned{kFirstLine} : 0U) |
                            (at + 44 >= packet.size() ? unsigned{kLastLine} : 0U);
      const auto number = static_cast<uint32_t>(lines.size() + 1);
      const std::string bytes =
          packed(LineHeader{recording, static_cast<uint8_t>(flags | ends)}) + packet.substr(at, 44);
      lines.push_back(fmt::format(LINE_MARK "{}:{}~", number,
                                  base64(bytes + packed(crc32(Bytes(packed(number) + bytes))))));
    }
  }

  static std::string base64(const std::string& bytes) {
    std::string digits;
    for (size_t bit = 0; bit < 8 * bytes.size(); bit += 6) {
      const unsigned pair = static_cast<unsigned char>(bytes[bit / 8]) * 256U +
                            static_cast<unsigned char>(bytes[bit / 8 + 1]);
      digits +=
          "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"[pair >>
                                                                                 (10 - bit % 8) &
                                                                             63];
    }
    return digits;
  }

  uint16_t recording = 1;
  PacketHeader counts{};
  Strings lines{};
};

}  // namespace pack::inline formats
