#include "formats/perfdata/container.h"

#include <linux/perf_event.h>
#include <zstd.h>

#include "base/error.h"
#include "formats/archive/file_kind.h"

namespace pack::inline formats {
namespace {

constexpr uint64_t kPipeHeaderSize = 16;
constexpr uint64_t kSectionSize = 16;
constexpr size_t kBatchSize = 2 * kMiB;
constexpr size_t kUnpackStep = 256 * kKiB;

struct Section {
  uint64_t offset;
  uint64_t size;

  bool fits(const Bytes& file) const {
    return offset <= file.size() && size <= file.size() - offset;
  }
  std::string_view of(const Bytes& file) const { return file.slice(offset, size).view(); }
};

struct FileHeader {
  uint64_t magic;
  uint64_t size;
  uint64_t attr_size;
  Section attrs;
  Section data;
  Section unused;
  uint64_t features;
};

void require_perf_data(const Bytes& file, const std::string& name) {
  const std::string_view data = file.view();
  if (data.starts_with("2ELIFREP") || data.starts_with("PERFFILE")) {
    fail("not-a-recording",
         "{} is from a big-endian machine, or from a perf older than 3.4, and pack reads neither",
         name);
  }
  if (is_perf_data(data)) return;
  if (const size_t at = data.substr(0, 64 * kKiB).find("PERFILE2"); at != std::string_view::npos) {
    fail("damaged-recording",
         "{} has {} bytes of something else before the recording starts\n  keep standard error and "
         "the terminal out of the pipe, or cut them off with `tail -c +{}`",
         name, at, at + 1);
  }
  fail("not-a-recording",
       "{} is not a perf recording: it looks like {}\n  give the file that `perf record` wrote, "
       "or a log with the lines of `pack-record --text`",
       name, describe_contents(data));
}

// The record at the start of `data`, and its size. Nothing unless all of it is there.
std::optional<std::pair<Record, size_t>> first_record(std::string_view data) {
  const auto header = load_le<perf_event_header>(data, 0);
  if (header.size < sizeof header || header.size > data.size()) return std::nullopt;
  const Record record{header.type, header.misc,
                      data.substr(sizeof header, header.size - sizeof header)};
  uint64_t trailer = 0;
  if (header.type == kTracingDataRecord) trailer = load_le<uint32_t>(record.body, 0);
  if (header.type == kAuxTraceRecord) trailer = load_le<uint64_t>(record.body, 0);
  if (trailer > data.size() - header.size) return std::nullopt;
  return std::pair(record, header.size + trailer);
}

}  // namespace

bool is_perf_data(std::string_view data) {
  return data.starts_with("PERFILE2");
}

Container Container::parse(const Bytes& file, const std::string& name) {
  require_perf_data(file, name);
  Container container;
  container.file = file;
  if (load_le<uint64_t>(file.view(), 8) == kPipeHeaderSize) {
    container.runs = {file.slice(kPipeHeaderSize)};
    return container;
  }

  const auto header = load_le<FileHeader>(file.view(), 0);
  if (header.attr_size < PERF_ATTR_SIZE_VER0 + kSectionSize || !header.attrs.fits(file) ||
      header.data.offset < sizeof header) {
    fail("damaged-recording",
         "{} is cut short or damaged within its header\n  copy or record it again", name);
  }
  for (std::string_view attrs = header.attrs.of(file); attrs.size() >= header.attr_size;
       attrs.remove_prefix(header.attr_size)) {
    const size_t size = header.attr_size - kSectionSize;
    container.attrs.push_back({attrs.substr(0, size), load_le<Section>(attrs, size).of(file)});
  }

  // perf fills in the size of the data last.
  container.is_unfinished = header.data.size == 0 || !header.data.fits(file);
  container.runs = {
      file.slice(header.data.offset, container.is_unfinished ? file.size() : header.data.size)};
  if (container.is_unfinished) return container;
  uint64_t at = header.data.offset + header.data.size;
  for (unsigned bit = 0; bit < 64; ++bit) {
    if ((header.features >> bit & 1) == 0) continue;
    const auto section = load_le<Section>(file.view(), at);
    at += kSectionSize;
    if (at <= file.size() && section.fits(file)) {
      container.features[bit] = section.of(file);
    } else {
      container.is_unfinished = true;
    }
  }
  return container;
}

std::optional<RecordStream::Batch> RecordStream::next() {
  if (run_ == runs_.size()) return std::nullopt;
  Batch batch;
  const size_t run = run_;
  const size_t start = offset_;
  size_t end = start;
  while (run_ == run && end - start + batch.unpacked_size < kBatchSize) {
    if (!packed_.empty() || zstd_has_more_) {
      unpack_some(batch);
    } else if (read_stored(batch)) {
      end = offset_;
    }
  }
  batch.stored = runs_[run].slice(start, end - start);
  for (Record& record : batch.records) record.ordinal = ++ordinal_;
  return batch;
}

bool RecordStream::read_stored(Batch& batch) {
  const std::string_view rest = runs_[run_].view().substr(offset_);
  const auto found = first_record(rest);
  if (!found) {
    // A recording that was written to a disk ends in zeros.
    const bool is_end = partial_.empty() && rest.find_first_not_of('\0') == std::string_view::npos;
    end_run(is_end ? ""
            : rest.size() < 64 * kKiB
                ? "it ends in the middle of a record"
                : fmt::format("a record is damaged {} bytes before its end", rest.size()));
    return false;
  }
  const auto& [record, size] = *found;
  offset_ += size;
  if (record.type == kCompressedRecord) {
    packed_ = record.body;
  } else if (record.type == kPaddedCompressedRecord) {
    FieldReader fields(record.body);
    packed_ = fields.bytes(fields.u64());
  } else if (const auto data = data_of_note(record.body, "packed");
             data && record.type == NOTE_RECORD) {
    unpack_note(*data, batch);
  } else {
    batch.records.push_back(record);
  }
  return true;
}

void RecordStream::unpack_note(std::string_view data, Batch& batch) {
  const std::optional<Bytes> records = notes_.unpack(data);
  if (!records) {
    ++unreadable_;
    return;
  }
  std::string_view rest = batch.unpacked.emplace_back(*records).view();
  batch.unpacked_size += rest.size();
  while (const auto found = first_record(rest)) {
    batch.records.push_back(found->first);
    rest.remove_prefix(found->second);
  }
}

// All the compressed records of a run are parts of one zstd stream.
void RecordStream::unpack_some(Batch& batch) {
  if (!zstd_) zstd_.reset(ZSTD_createDCtx(), ZSTD_freeDCtx);
  std::string buffer = std::move(partial_);
  const size_t kept = buffer.size();
  buffer.resize(kept + kUnpackStep);
  ZSTD_inBuffer in{packed_.data(), packed_.size(), 0};
  ZSTD_outBuffer out{buffer.data(), buffer.size(), kept};
  if (ZSTD_isError(ZSTD_decompressStream(zstd_.get(), &out, &in)) != 0) {
    return end_run("a compressed record is damaged");
  }
  packed_.remove_prefix(in.pos);
  zstd_has_more_ = out.pos == out.size;
  buffer.resize(out.pos);
  batch.unpacked_size += kUnpackStep;

  std::string_view rest = batch.unpacked.emplace_back(std::move(buffer)).view();
  while (const auto found = first_record(rest)) {
    batch.records.push_back(found->first);
    rest.remove_prefix(found->second);
  }
  partial_ = rest;
  if (partial_.size() > UINT16_MAX) end_run("a compressed record is damaged");
}

void RecordStream::end_run(const std::string& damage) {
  if (damage_.empty()) damage_ = damage;
  ++run_;
  offset_ = 0;
  zstd_.reset();
  packed_ = {};
  zstd_has_more_ = false;
  partial_.clear();
}

}  // namespace pack::inline formats
