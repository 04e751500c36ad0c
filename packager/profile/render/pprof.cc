// proto/profile.proto in github.com/google/pprof has the meaning of each field's number.

#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "formats/archive/codec.h"
#include "profile/model/interner.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

using protozero::pbf_writer;

enum Field : protozero::pbf_tag_type {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kString = 6,
  kDuration = 10,
  kComment = 13,
  kDefaultSampleType = 14,
};

class Encoder {
 public:
  explicit Encoder(const Summary& summary) : summary_(summary) { index_of(""); }

  std::string encode() {
    const Profile& profile = summary_.profile;
    add_sample_type("samples", "count");
    add_sample_type(profile.event, profile.counts_time ? "nanoseconds" : "count");
    for (const auto& [stack, counts] : summary_.stacks) {
      if (counts.samples > 0) add_sample(stack, counts.samples, counts.weight, false);
      if (counts.samples_before > 0) {
        add_sample(stack, counts.samples_before, counts.weight_before, true);
      }
    }
    for (uint32_t i = 0; i < summary_.functions.size(); ++i) add_function(i);
    out_.add_uint64(kDuration, profile.duration_ns());
    out_.add_uint64(kComment, index_of(summary_.headline()));
    out_.add_uint64(kDefaultSampleType, index_of(summary_.is_weighted ? profile.event : "samples"));
    for (const std::string& text : strings_) out_.add_string(kString, printable(text));
    return compress(Compression{Codec::gzip}.with_level(false), bytes_);
  }

 private:
  uint64_t index_of(const std::string& text) { return interner_.index_of(text); }

  // Most of its messages are numbers in fields 1, 2 and so on.
  static void add_numbers(pbf_writer& message, std::initializer_list<uint64_t> values) {
    protozero::pbf_tag_type field = 0;
    for (const uint64_t value : values) message.add_uint64(++field, value);
  }
  static void add_message(pbf_writer& parent, protozero::pbf_tag_type field,
                          std::initializer_list<uint64_t> values) {
    pbf_writer message(parent, field);
    add_numbers(message, values);
  }

  void add_sample_type(const std::string& type, const std::string& unit) {
    add_message(out_, kSampleType, {index_of(type), index_of(unit)});
  }

  void add_sample(const Summary::Stack& stack, uint64_t samples, uint64_t weight, bool is_base) {
    std::vector<uint64_t> locations;
    for (size_t i = stack.size() - 1; i > 0; --i) locations.push_back(stack[i] + 1ULL);
    const std::array values{is_base ? -samples : samples, is_base ? -weight : weight};
    pbf_writer sample(out_, kSample);
    sample.add_packed_uint64(1, locations.begin(), locations.end());
    sample.add_packed_uint64(2, values.begin(), values.end());
    add_message(sample, 3, {index_of("thread"), index_of(summary_.functions[stack[0]].name)});
    if (is_base) add_message(sample, 3, {index_of("pprof::base"), index_of("true")});
  }

  void add_function(uint32_t number) {
    const Profile::Function& function = summary_.functions[number];
    if (function.kind == FrameKind::thread) return;
    const uint64_t id = number + 1ULL;
    const auto [mapping, is_new] = mappings_.try_emplace(function.object, mappings_.size() + 1);
    // Saying that it has its functions keeps pprof from looking for the file.
    if (is_new)
      add_message(out_, kMapping, {mapping->second, 0, 0, 0, index_of(function.object), 0, 1});
    // With no system name, pprof leaves the name as it is.
    add_message(out_, kFunction, {id, index_of(function.name)});
    pbf_writer location(out_, kLocation);
    add_numbers(location, {id, mapping->second});
    add_message(location, 4, {id});
  }

  const Summary& summary_;
  std::string bytes_;
  pbf_writer out_{bytes_};
  Strings strings_;
  Interner<std::string> interner_{strings_};
  std::map<std::string, uint64_t> mappings_;
};

}  // namespace

std::string pprof_profile(const Summary& summary) {
  return Encoder(summary).encode();
}

}  // namespace pack::profile
