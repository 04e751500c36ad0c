// src/types/profile.ts in github.com/firefox-devtools/profiler has the meaning of each field.

#include <fmt/format.h>

#include <span>
#include <utility>

#include "base/text.h"
#include "formats/archive/codec.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

// The profiler upgrades an older version as it loads it.
constexpr int kProcessedVersion = 70;
constexpr int kGeckoVersion = 36;
// The profiler drops the weights of threads that are selected together, and counts their samples.
// So where weights differ, they are cut into at least so many pieces of about one size. That also
// gives a range of the timeline its part of a long wait.
constexpr uint64_t kFewestPieces = 50'000;
constexpr size_t kThreadsShownAtFirst = 15;
constexpr uint64_t kMillisecond = 1'000'000;

// The profiler needs a grey one, and takes that for its default.
constexpr auto kCategories = std::to_array<std::array<const char*, 3>>({
    {"thread", "Other", "grey"},
    {"user", "User", "yellow"},
    {"kernel", "Kernel", "orange"},
    {"guest user", "Guest user", "purple"},
    {"guest kernel", "Guest kernel", "green"},
    {"hypervisor", "Hypervisor", "brown"},
    {"blocked", "Blocked", "lightblue"},
    {"preempted", "Preempted", "red"},
});

size_t category_index(const std::string& category) {
  const auto* found =
      std::ranges::find(kCategories, category, [](const auto& row) { return row[0]; });
  return static_cast<size_t>(found - kCategories.begin());
}

std::string json_text(const std::string& text) {
  return Json(printable(text)).dump_line();
}

std::string milliseconds(uint64_t nanoseconds) {
  return fmt::format("{}.{:06}", nanoseconds / kMillisecond, nanoseconds % kMillisecond);
}

// The format keeps a table as its columns. Values are given as JSON.
class Table {
 public:
  explicit Table(Strings columns) : names_(std::move(columns)), columns_(names_.size()) {}

  // Returns the row's index.
  uint32_t add(const auto&... values) {
    auto column = columns_.begin();
    (fmt::format_to(std::back_inserter(*column++), "{}{}", length_ > 0 ? "," : "", values), ...);
    return length_++;
  }
  void drop_last_column() { names_.pop_back(); }
  uint32_t length() const { return length_; }
  // `more` has members that are no columns, each with its comma.
  std::string json(std::string_view more = "") const {
    std::string text = fmt::format("{{{}", more);
    for (size_t i = 0; i < names_.size(); ++i) {
      text += fmt::format(R"("{}":[{}],)", names_[i], columns_[i]);
    }
    return text + fmt::format(R"("length":{}}})", length_);
  }

 private:
  Strings names_;
  Strings columns_;
  uint32_t length_ = 0;
};

// The row for a key, which `add` makes when the key is new.
uint32_t row_for(auto& known, const auto& key, const auto& add) {
  const auto found = known.find(key);
  return found != known.end() ? found->second : known.emplace(key, add()).first->second;
}

// The tables that all threads share.
class SharedTables {
 public:
  explicit SharedTables(const Profile& profile) : profile_(profile) { shown_.turn_to(profile); }

  uint32_t string_of(const std::string& text) { return string_indexes_.index_of(text); }

  uint32_t stack_of(const Profile::Sample& sample) {
    return row_for(known_samples_, shown_.key_of(sample), [&] {
      std::optional<uint32_t> stack;
      uint32_t outer = 0;
      uint32_t inline_depth = 0;
      const std::vector<ShownStacks::Frame> frames = shown_.frames_of(sample);
      for (const ShownStacks::Frame& shown : std::span(frames).subspan(1)) {
        inline_depth = shown.source != nullptr && shown.source->is_inlined ? inline_depth + 1 : 0;
        if (inline_depth == 0) outer = shown.function;
        const uint32_t frame = frame_of(shown, outer, std::min(inline_depth, 255U));
        stack = row_for(known_stacks_, uint64_t{stack.value_or(UINT32_MAX)} << 32 | frame,
                        [&] { return stacks_.add(frame, stack ? stacks_.length() - *stack : 0); });
      }
      return *stack;
    });
  }

  std::string json() const {
    Strings strings(strings_.size());
    std::ranges::transform(strings_, strings.begin(), json_text);
    return fmt::format(
        R"("libs":{},"shared":{{"stackTable":{},"frameTable":{},"funcTable":{},"resourceTable":{},)"
        R"("nativeSymbols":{},"sources":{},"sourceLocationTable":{},"stringArray":[{}]}})",
        libraries_.dump_line(), stacks_.json(), frames_.json(), funcs_.json(), resources_.json(),
        symbols_.json(), sources_.json(), locations_.json(), fmt::join(strings, ","));
  }

 private:
  // It is the index of its resource too.
  uint32_t library_of(uint32_t function) {
    const std::string& object = functions_[function].object;
    return row_for(known_libraries_, object, [&] {
      Json library = Json::object({{"arch", ""}, {"breakpadId", ""}, {"codeId", Json()}});
      for (const char* key : {"name", "path", "debugName", "debugPath"}) {
        library.set(key, printable(object));
      }
      libraries_.push(library);
      constexpr int kOfLibrary = 1;
      return resources_.add(string_of(object), "null", kOfLibrary);
    });
  }

  uint32_t source_of(uint32_t file) {
    return row_for(known_sources_, file, [&] {
      return sources_.add("null", string_of(profile_.files[file]), 1, 1, "null", "null");
    });
  }

  // A function has one file: that of its first frame. `file` is set to that.
  uint32_t func_of(uint32_t function, std::optional<uint32_t>& file) {
    file = files_of_functions_.try_emplace(function, file).first->second;
    return row_for(known_funcs_, function, [&] {
      return funcs_.add(string_of(functions_[function].name), false, false, library_of(function),
                        file ? std::to_string(source_of(*file)) : "null", "null", "null", "null");
    });
  }

  uint32_t frame_of(const ShownStacks::Frame& shown, uint32_t outer, uint32_t inline_depth) {
    return row_for(
        known_frames_, std::tuple(shown.function, shown.source, outer, inline_depth), [&] {
          const Profile::Frame place = shown.source != nullptr ? *shown.source : Profile::Frame();
          std::optional<uint32_t> file = place.line > 0 ? std::optional(place.file) : std::nullopt;
          const uint32_t func = func_of(shown.function, file);
          const bool is_elsewhere = place.line > 0 && file != place.file;
          const uint32_t symbol = row_for(known_symbols_, outer, [&] {
            return symbols_.add(library_of(outer), symbols_.length(),
                                string_of(functions_[outer].name), "null");
          });
          return frames_.add(
              -1, library_of(shown.function), inline_depth,
              category_index(functions_[shown.function].category()), 0, func, symbol, 0,
              place.line > 0 && !is_elsewhere ? std::to_string(place.line) : "null", "null",
              is_elsewhere ? std::to_string(locations_.add(source_of(place.file), place.line, 1))
                           : "null");
        });
  }

  const Profile& profile_;
  std::vector<ShownFunction> functions_;
  ShownStacks shown_{functions_};
  Strings strings_;
  Interner<std::string> string_indexes_{strings_};
  Json libraries_ = Json::array();
  Table stacks_{{"frame", "prefixOffset"}};
  Table frames_{{"address", "lib", "inlineDepth", "category", "subcategory", "func", "nativeSymbol",
                 "innerWindowID", "line", "column", "originalLocation"}};
  Table funcs_{{"name", "isJS", "relevantForJS", "resource", "source", "lineNumber", "columnNumber",
                "originalLocation"}};
  Table resources_{{"name", "host", "type"}};
  Table symbols_{{"libIndex", "address", "name", "functionSize"}};
  Table sources_{{"id", "filename", "startLine", "startColumn", "sourceMapURL", "content"}};
  Table locations_{{"source", "line", "column"}};
  std::unordered_map<uint64_t, uint32_t> known_samples_;
  std::unordered_map<uint64_t, uint32_t> known_stacks_;
  std::map<std::tuple<uint32_t, const Profile::Frame*, uint32_t, uint32_t>, uint32_t> known_frames_;
  std::map<uint32_t, uint32_t> known_funcs_;
  std::map<uint32_t, std::optional<uint32_t>> files_of_functions_;
  std::map<uint32_t, uint32_t> known_symbols_;
  std::map<uint32_t, uint32_t> known_sources_;
  std::map<std::string, uint32_t> known_libraries_;
};

// A thread, under the last of its names. Times count from the start of the profile.
struct Track {
  // How much of one stack has been cut into how many pieces, and where the last of them is.
  struct Cut {
    uint64_t weight = 0;
    uint64_t pieces = 0;
    size_t last = 0;
  };

  const Profile::Thread* thread = nullptr;
  uint64_t named_at = 0;
  uint64_t weight = 0;
  std::vector<Profile::Sample> samples{};
  std::vector<Profile::Sample> waits{};
  std::map<std::pair<uint32_t, ThreadState>, Cut> cuts{};
};

class Tracks {
 public:
  explicit Tracks(const Summary& summary) : summary_(summary), profile_(summary.profile) {
    start_ = profile_.samples[0].time;
    if (profile_.has_waits()) start_ = std::min(start_, profile_.wall[0].time);
    const uint64_t pieces = std::max<uint64_t>(kFewestPieces, profile_.samples.size());
    piece_ = summary.is_weighted ? std::max<uint64_t>(summary.total.weight / pieces, 1)
                                 : profile_.samples[0].weight;
    interval_ = usual_interval();
    for (size_t i = 0; i < profile_.samples.size(); ++i) {
      Profile::Sample sample = profile_.samples[i];
      sample.time = profile_.has_times ? sample.time - start_ : i * interval_;
      add_in_pieces(sample, track_of(sample));
    }
    for (Profile::Sample wait : profile_.wall) {
      wait.time -= start_;
      if (is_stretch(wait)) track_of(wait).waits.push_back(wait);
    }
  }

  std::string json() {
    Strings threads;
    std::multimap<uint64_t, uint64_t, std::greater<>> by_weight;
    for (auto& [id, track] : tracks_) {
      std::ranges::stable_sort(track.samples, {}, &Profile::Sample::time);
      by_weight.emplace(track.weight, threads.size());
      if (!track.samples.empty()) end_ = std::max(end_, track.samples.back().time + interval_);
      threads.push_back(json_of(track));
    }
    Json visible = Json::array();
    size_t count = 0;
    for (const auto& [weight, index] : by_weight) {
      if (count++ < kThreadsShownAtFirst) visible.push(index);
    }
    Json meta = describe();
    meta.set("initialVisibleThreads", visible);
    meta.set("initialSelectedThreads", Json::array({by_weight.begin()->second}));
    return fmt::format(R"({{"meta":{},{},"threads":[{}]}})", meta.dump_line(), tables_.json(),
                       fmt::join(threads, ","));
  }

 private:
  static bool is_stretch(const Profile::Sample& sample) {
    return sample.state != ThreadState::running && !sample.is_pooled;
  }

  // The profiler multiplies it with a number of samples to give a time.
  uint64_t usual_interval() const {
    if (profile_.counts_time) return piece_;
    if (!profile_.has_times) return kMillisecond;
    return std::max<uint64_t>(profile_.duration_ns() / (summary_.total.weight / piece_), 1);
  }

  // The weights of each stack stay exact. What is too little for a piece joins its last one.
  void add_in_pieces(const Profile::Sample& sample, Track& track) const {
    track.weight += sample.weight;
    Track::Cut& cut = track.cuts[{sample.stack, sample.state}];
    cut.weight += sample.weight;
    const uint64_t due = std::max<uint64_t>((cut.weight + piece_ / 2) / piece_, 1);
    const uint64_t count = due - std::exchange(cut.pieces, due);
    if (count == 0) {
      track.samples[cut.last].weight += sample.weight;
      return;
    }
    // A sample of a clock stands for the time before it.
    const bool has_length = profile_.counts_time && profile_.has_times && count > 1;
    const uint64_t each = sample.weight / count;
    const uint64_t start = !has_length || is_stretch(sample)
                               ? sample.time
                               : sample.time - std::min(sample.time, sample.weight - each);
    for (uint64_t i = 0; i < count; ++i) {
      Profile::Sample& piece = track.samples.emplace_back(sample);
      piece.time = start + (has_length ? i * each : 0);
      piece.weight = each + (i < sample.weight % count ? 1 : 0);
    }
    cut.last = track.samples.size() - 1;
  }

  Track& track_of(const Profile::Sample& sample) {
    const Profile::Thread& thread = profile_.threads[sample.thread];
    Track& track = tracks_[{thread.pid, thread.tid}];
    if (sample.time >= track.named_at) {
      track.thread = &thread;
      track.named_at = sample.time;
    }
    end_ = std::max(end_, sample.time + (is_stretch(sample) ? sample.weight : interval_));
    return track;
  }

  std::string samples_of(const Track& track) {
    const bool is_time = profile_.counts_time && summary_.is_weighted;
    // Without its use of the processor, the profiler draws a thread as busy all the time.
    const bool has_use = profile_.counts_time && profile_.view != View::wait;
    Table samples({"stack", "time", "weight", "threadCPUDelta"});
    for (const Profile::Sample& sample : track.samples) {
      const uint64_t used = sample.state == ThreadState::running ? sample.weight : 0;
      samples.add(tables_.stack_of(sample), milliseconds(sample.time),
                  is_time ? milliseconds(sample.weight)
                          : std::to_string(summary_.count({1, sample.weight})),
                  used);
    }
    if (!has_use) samples.drop_last_column();
    return samples.json(fmt::format(R"("weightType":"{}",)", is_time ? "tracing-ms" : "samples"));
  }

  std::string markers_of(const Track& track) {
    constexpr int kIsInterval = 1;
    Table markers({"name", "startTime", "endTime", "phase", "category", "data"});
    for (const Profile::Sample& wait : track.waits) {
      const size_t category = category_index(to_string(wait.state));
      markers.add(tables_.string_of(kCategories.at(category)[1]), milliseconds(wait.time),
                  milliseconds(wait.time + wait.weight), kIsInterval, category,
                  fmt::format(R"({{"type":"Wait","cause":{{"time":{},"stack":{}}}}})",
                              milliseconds(wait.time), tables_.stack_of(wait)));
    }
    return markers.json();
  }

  std::string json_of(const Track& track) {
    const auto& [name, pid, tid] = *track.thread;
    const auto main = tracks_.find({pid, pid});
    // Both add to the shared tables, and compilers differ in the order of arguments.
    const std::string samples = samples_of(track);
    return fmt::format(
        R"({{"name":{},"processName":{},"pid":"{}","tid":{},"isMainThread":{},)"
        R"("processType":"default","processStartupTime":0,"processShutdownTime":null,)"
        R"("registerTime":0,"unregisterTime":null,"pausedRanges":[],"showMarkersInTimeline":{},)"
        R"("samples":{},"markers":{}}})",
        json_text(name), json_text(main != tracks_.end() ? main->second.thread->name : name), pid,
        tid, pid == tid, !track.waits.empty(), samples, markers_of(track));
  }

  Json describe() const {
    Json categories = Json::array();
    for (const auto& [key, name, colour] : kCategories) {
      categories.push(
          Json::object({{"name", name}, {"color", colour}, {"subcategories", Strings{"Other"}}}));
    }
    Json account = Json::array();
    const std::string quality = quality_report(profile_);
    for (const std::string_view line : split(trim(quality), '\n')) {
      account.push(
          Json::object({{"label", ""}, {"format", "string"}, {"value", std::string(line)}}));
    }
    const Json wait =
        Json::object({{"name", "Wait"},
                      {"display", Strings{"marker-chart", "marker-table", "timeline-overview"}},
                      {"fields", Json::array()},
                      {"description", "The thread was off its processor."}});
    return Json::object(
        {{"importedFrom", kGenerator},
         {"product", summary_.headline()},
         {"version", kGeckoVersion},
         {"preprocessedProfileVersion", kProcessedVersion},
         {"interval", static_cast<double>(interval_) / kMillisecond},
         {"startTime", 0},
         {"profilingStartTime", 0},
         {"profilingEndTime", static_cast<double>(end_) / kMillisecond},
         {"processType", 0},
         {"stackwalk", 1},
         {"symbolicated", true},
         {"symbolicationNotSupported", true},
         {"usesOnlyOneStackType", true},
         {"sourceCodeIsNotOnSearchfox", true},
         {"sampleUnits",
          Json::object({{"time", "ms"}, {"eventDelay", "ms"}, {"threadCPUDelta", "ns"}})},
         {"categories", categories},
         {"markerSchema", Json::array({wait})},
         {"extra", Json::array({Json::object({{"label", "Quality"}, {"entries", account}})})}});
  }

  const Summary& summary_;
  const Profile& profile_;
  SharedTables tables_{profile_};
  uint64_t start_ = 0;
  uint64_t end_ = 0;
  uint64_t piece_ = 0;
  uint64_t interval_ = 0;
  std::map<std::pair<uint32_t, uint32_t>, Track> tracks_;
};

}  // namespace

std::string firefox_profile(const Summary& summary) {
  return compress(Compression{Codec::gzip}.with_level(false), Tracks(summary).json());
}

}  // namespace pack::profile
