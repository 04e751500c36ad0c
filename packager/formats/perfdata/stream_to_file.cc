#include "formats/perfdata/stream_to_file.h"

#include <linux/perf_event.h>

#include <climits>

#include "base/hash.h"
#include "base/text.h"

namespace pack::inline formats {
namespace {

constexpr uint64_t kHeaderSize = 104;
constexpr uint64_t kSectionSize = 16;
constexpr uint64_t kTracingFeature = 1;
constexpr uint64_t kBuildIdFeature = 2;
constexpr uint64_t kFeatureBits = 256;
constexpr uint16_t kBuildIdHasSize = 1U << 15;
constexpr size_t kBuildIdRoom = 20;

void append_section(std::string& out, uint64_t offset, uint64_t size) {
  append_le(out, offset);
  append_le(out, size);
}

std::string build_id_entry(std::string path, const std::string& id, uint16_t mode) {
  std::string bytes = from_hex(id).substr(0, kBuildIdRoom);
  const auto size = static_cast<uint32_t>(bytes.size());
  bytes.resize(kBuildIdRoom);
  path.resize(align_up(path.size() + 1, 64));
  std::string body;
  append_le(body, int32_t{-1});
  append_le(body.append(bytes), size);
  body += path;
  std::string entry;
  append_le(entry,
            perf_event_header{0, static_cast<uint16_t>(mode | kBuildIdHasSize),
                              static_cast<uint16_t>(sizeof(perf_event_header) + body.size())});
  return entry + body;
}

// The table goes by path, so it leaves out a path that several files have had.
std::string build_id_table(const Recording& recording) {
  std::map<std::string, Strings> ids;
  for (const RecordedFile& file : recording.files) add_once(ids[file.path], file.build_id);
  std::string table;
  if (!recording.kernel.build_id.empty()) {
    table = build_id_entry("[kernel.kallsyms]", recording.kernel.build_id, PERF_RECORD_MISC_KERNEL);
  }
  for (const auto& [path, all] : ids) {
    if (all.size() != 1 || all[0].empty() || path.size() > PATH_MAX) continue;
    table += build_id_entry(path, all[0], PERF_RECORD_MISC_USER);
  }
  return table;
}

// A stream, sorted into the sections of a file. A record that is cut short is left out.
struct Sections {
  explicit Sections(const Bytes& stream) {
    size_t run_start = 0;
    size_t at = 0;
    for (;;) {
      const auto header = load_le<perf_event_header>(stream.view(), at);
      const std::string_view record = part_of(stream.view(), at, header.size);
      const std::string_view body = part_of(record, sizeof header);
      const uint64_t trailer = header.type == kTracingDataRecord ? load_le<uint32_t>(body, 0)
                               : header.type == kAuxTraceRecord  ? load_le<uint64_t>(body, 0)
                                                                 : 0;
      const std::string_view after = part_of(stream.view(), at + header.size, trailer);
      if (header.size < sizeof header || record.size() < header.size || after.size() < trailer)
        break;
      if (take(header.type, record, after)) {
        data.push_back(stream.slice(run_start, at - run_start));
        run_start = at + header.size + trailer;
      }
      at += header.size + trailer;
    }
    data.push_back(stream.slice(run_start, at - run_start));
  }

  // Returns whether the record stands for a section.
  bool take(uint32_t type, std::string_view record, std::string_view trailer) {
    FieldReader fields(record.substr(sizeof(perf_event_header)));
    if (type == kAttrRecord) {
      const std::string_view attr = fields.bytes(load_le<uint32_t>(fields.rest(), 4));
      attrs.push_back({attr, fields.rest()});
    } else if (type == kFeatureRecord) {
      // An empty one only marks the end of the features.
      const uint64_t feature = fields.u64();
      if (feature < kFeatureBits && !fields.rest().empty()) features[feature] = fields.rest();
    } else if (type == kTracingDataRecord) {
      features[kTracingFeature] = trailer;
    } else if (type == kBuildIdRecord) {
      features[kBuildIdFeature] += record;
    } else {
      return false;
    }
    return true;
  }

  std::vector<Container::Attr> attrs;
  std::vector<Bytes> data;
  std::map<uint64_t, std::string> features;
};

}  // namespace

void write_stream_as_file(const Recording& stream, const Sink& sink) {
  Sections sections(stream.container.runs.at(0));
  sections.features.try_emplace(kBuildIdFeature, build_id_table(stream));
  const size_t attr_size = sections.attrs.at(0).attr.size();
  std::string ids;
  std::string attrs;
  for (const auto& [attr, its_ids] : sections.attrs) {
    attrs += std::string(attr).append(attr_size, '\0').substr(0, attr_size);
    append_section(attrs, kHeaderSize + ids.size(), its_ids.size());
    ids += its_ids;
  }
  const uint64_t data_offset = kHeaderSize + ids.size() + attrs.size();
  uint64_t data_size = 0;
  for (const Bytes& run : sections.data) data_size += run.size();

  std::array<uint64_t, kFeatureBits / 64> bits{};
  std::string places;
  std::string features;
  const uint64_t first = data_offset + data_size + kSectionSize * sections.features.size();
  for (const auto& [feature, contents] : sections.features) {
    bits.at(feature / 64) |= uint64_t{1} << feature % 64;
    append_section(places, first + features.size(), contents.size());
    features += contents;
  }

  std::string header = "PERFILE2";
  append_le(header, kHeaderSize);
  append_le(header, uint64_t{attr_size + kSectionSize});
  append_section(header, kHeaderSize + ids.size(), attrs.size());
  append_section(header, data_offset, data_size);
  append_section(header, 0, 0);
  append_le(header, bits);
  sink(header + ids + attrs);
  for (const Bytes& run : sections.data) run.stream(sink);
  sink(places + features);
}

}  // namespace pack::inline formats
