#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "formats/perfdata/packed_notes.h"

// The framing of perf.data: tools/perf/Documentation/perf.data-file-format.txt in the kernel.

struct ZSTD_DCtx_s;

namespace pack::inline formats {

// The record types that perf adds to the kernel's.
enum PerfOwnRecord : uint32_t {
  kAttrRecord = 64,
  kTracingDataRecord = 66,
  kBuildIdRecord = 67,
  kIdIndexRecord = 69,
  kAuxTraceRecord = 71,
  kEventUpdateRecord = 78,
  kFeatureRecord = 80,
  kCompressedRecord = 81,
  kPaddedCompressedRecord = 83,
};

struct Record {
  uint32_t type = 0;
  uint16_t misc = 0;
  std::string_view body;
  // Its place in the file, which stands in for time where a recording has none.
  uint64_t ordinal = 0;
};

// Takes fields off the front of a record. Past the end they read as zero.
class FieldReader {
 public:
  explicit FieldReader(std::string_view data) : rest_(data) {}

  std::string_view bytes(uint64_t count, uint64_t each = 1) {
    overran_ = overran_ || count > rest_.size() / each;
    const std::string_view taken = rest_.substr(0, overran_ ? rest_.size() : count * each);
    rest_.remove_prefix(taken.size());
    return overran_ ? std::string_view() : taken;
  }
  uint64_t u64() { return load_le<uint64_t>(bytes(8), 0); }
  uint32_t u32() { return load_le<uint32_t>(bytes(4), 0); }
  std::string_view rest() const { return rest_; }
  bool overran() const { return overran_; }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

bool is_perf_data(std::string_view data);

// The sections of a file. A pipe has only records, some of which stand for the other sections.
struct Container {
  struct Attr {
    std::string_view attr;
    std::string_view ids;
  };

  Bytes file;
  std::vector<Attr> attrs;
  std::map<uint64_t, std::string_view> features;
  // `perf record --threads` makes one for each thread.
  std::vector<Bytes> runs;
  // perf did not get to write the end of the file, which has the build ids.
  bool is_unfinished = false;

  static Container parse(const Bytes& file, const std::string& name);
};

// Hands out the records a few megabytes at a time, with those of `perf record -z` and of
// pack-record unpacked.
class RecordStream {
 public:
  struct Batch {
    std::vector<Record> records;
    // What the records point into.
    Bytes stored;
    std::vector<Bytes> unpacked;
    size_t unpacked_size = 0;
  };

  explicit RecordStream(const std::vector<Bytes>& runs) : runs_(runs) {}

  std::optional<Batch> next();
  // What ended a run early; empty if nothing did.
  const std::string& damage() const { return damage_; }
  // How many packed notes could not be unpacked.
  uint64_t unreadable() const { return unreadable_; }

 private:
  bool read_stored(Batch& batch);
  void unpack_some(Batch& batch);
  void unpack_note(std::string_view data, Batch& batch);
  void end_run(const std::string& damage);

  const std::vector<Bytes>& runs_;
  size_t run_ = 0;
  size_t offset_ = 0;
  uint64_t ordinal_ = 0;
  std::shared_ptr<ZSTD_DCtx_s> zstd_;
  std::string_view packed_;
  bool zstd_has_more_ = false;
  // A record can start in one compressed record and end in the next.
  std::string partial_;
  std::string damage_;
  NoteUnpacker notes_;
  uint64_t unreadable_ = 0;
};

}  // namespace pack::inline formats
