// proto/profile.proto in github.com/google/pprof has the meaning of each field's number.

#include <protozero/pbf_writer.hpp>
#include <span>

#include "base/text.h"
#include "formats/archive/codec.h"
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
    add_samples(profile, false);
    if (summary_.is_comparison()) add_samples(*summary_.before, true);
    out_.add_uint64(kDuration, profile.duration_ns());
    out_.add_uint64(kComment, index_of(summary_.headline()));
    out_.add_uint64(kDefaultSampleType, index_of(summary_.is_weighted ? profile.event : "samples"));
    for (const std::string& text : strings_) out_.add_string(kString, printable(text));
    return compress(Compression{Codec::gzip}.with_level(false), bytes_);
  }

 private:
  // The ids of functions, each with its line: those that were inlined, and last their caller.
  using Location = std::vector<std::array<uint64_t, 2>>;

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

  void add_samples(const Profile& profile, bool is_base) {
    shown_.turn_to(profile);
    std::map<uint64_t, std::pair<const Profile::Sample*, Amount>> alike;
    for (const Profile::Sample& sample : profile.samples) {
      auto& [example, amount] = alike[shown_.key_of(sample)];
      example = &sample;
      amount += {1, sample.weight};
    }
    for (const auto& [key, group] : alike)
      add_sample(shown_.frames_of(*group.first), group.second, is_base);
  }

  void add_sample(std::span<const ShownStacks::Frame> frames, const Amount& amount, bool is_base) {
    std::vector<uint64_t> locations;
    Location lines;
    for (size_t i = frames.size() - 1; i > 0; --i) {
      const Profile::Frame* source = frames[i].source;
      lines.push_back({function_id(frames[i]), source != nullptr ? source->line : 0});
      if (source != nullptr && source->is_inlined && i > 1) continue;
      locations.push_back(location_id(lines, functions_[frames[i].function].object));
      lines.clear();
    }
    const auto [samples, weight] = amount;
    const std::array values{is_base ? -samples : samples, is_base ? -weight : weight};
    pbf_writer sample(out_, kSample);
    sample.add_packed_uint64(1, locations.begin(), locations.end());
    sample.add_packed_uint64(2, values.begin(), values.end());
    add_message(sample, 3, {index_of("thread"), index_of(functions_[frames[0].function].name)});
    if (is_base) add_message(sample, 3, {index_of("pprof::base"), index_of("true")});
  }

  // pprof gives a function one file, so one with lines in two files is two.
  uint64_t function_id(const ShownStacks::Frame& frame) {
    const uint64_t file = index_of(shown_.file_of(frame));
    const auto [known, is_new] =
        function_ids_.try_emplace(file << 32 | frame.function, function_ids_.size() + 1);
    // With no system name, pprof leaves the name as it is.
    if (is_new)
      add_message(out_, kFunction,
                  {known->second, index_of(functions_[frame.function].name), 0, file});
    return known->second;
  }

  uint64_t location_id(const Location& lines, const std::string& object) {
    const size_t count = locations_.size();
    const uint64_t id = location_indexes_.index_of(lines) + 1ULL;
    if (id <= count) return id;
    const auto [mapping, is_new] = mappings_.try_emplace(object, mappings_.size() + 1);
    // Saying that it has functions, files, lines and inlined frames keeps pprof from looking for
    // it.
    if (is_new)
      add_message(out_, kMapping, {mapping->second, 0, 0, 0, index_of(object), 0, 1, 1, 1, 1});
    pbf_writer location(out_, kLocation);
    add_numbers(location, {id, mapping->second});
    for (const auto& [function, line] : lines) add_message(location, 4, {function, line});
    return id;
  }

  const Summary& summary_;
  std::string bytes_;
  pbf_writer out_{bytes_};
  Strings strings_;
  Interner<std::string> interner_{strings_};
  std::vector<ShownFunction> functions_;
  ShownStacks shown_{functions_};
  std::unordered_map<uint64_t, uint64_t> function_ids_;
  std::vector<Location> locations_;
  Interner<Location> location_indexes_{locations_};
  std::map<std::string, uint64_t> mappings_;
};

}  // namespace

std::string pprof_profile(const Summary& summary) {
  return Encoder(summary).encode();
}

}  // namespace pack::profile
