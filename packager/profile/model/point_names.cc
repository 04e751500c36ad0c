#include "profile/model/point_names.h"

#include "base/error.h"
#include "base/parallel.h"
#include "profile/model/interner.h"
#include "profile/model/module_times.h"
#include "symbols/lookup/demangle.h"
#include "symbols/lookup/jit_map.h"

namespace pack::profile {
namespace {

// Each reader of DWARF must list the units again, which a few addresses do not repay.
constexpr size_t kFewestPerReader = 256;

bool enters_kernel(std::string_view symbol) {
  return std::ranges::any_of(
      std::array{"asm_", "el1h_", "el1_irq", "el1_sync", "ret_from_exception", "handle_exception"},
      [&](const char* start) { return symbol.starts_with(start); });
}

bool leaves_program(std::string_view symbol) {
  const std::string_view name = symbol.substr(0, symbol.find('.'));
  return name == "load_elf_binary" || name == "do_exit";
}

// A runtime's own names can hold anything, and none of that is a linker's mark.
bool is_mangled(const std::string& name) {
  return has({"_Z", "_R", "_D"}, name.substr(0, 2)) &&
         name.find_first_of("@ ") == std::string::npos;
}

// One address to be named, and where its frames go.
struct Question {
  Profile::Stack* frames;
  FrameKind kind;
  std::string object;
  // Who knows more about it, if anyone.
  const symbols::Binary* binary = nullptr;
  uint64_t address = 0;
  // The name of its function, where that does not come from `binary`.
  std::string function{};
  symbols::Places answer{symbols::Place()};
};

class Namer {
 public:
  Namer(RawSamples& raw, const Recording& recording, const NameSources& sources,
        SymbolFinder& finder)
      : points_(raw.points),
        recording_(recording),
        sources_(sources),
        finder_(finder),
        guest_finder_(recording, {sources.guest_bundles}) {
    for (const Domain domain : {Domain::kernel, Domain::guest_kernel}) {
      if (std::ranges::find(points_, domain, &CodePoint::domain) == points_.end()) continue;
      place_modules(recording, domain, kernel_names(domain), raw);
    }
    names_.resize(points_.size());
  }

  std::vector<PointName> name(Profile& profile) {
    for (size_t i = 0; i < points_.size(); ++i) {
      if (points_[i].domain == Domain::user) {
        ask_about_user(points_[i], names_[i]);
      } else if (points_[i].domain == Domain::kernel || points_[i].domain == Domain::guest_kernel) {
        ask_about_kernel(points_[i], names_[i]);
      } else {
        ask_about_unseen(points_[i], names_[i]);
      }
    }
    consult_binaries();
    add_frames(profile);
    return std::move(names_);
  }

 private:
  void ask_about_unseen(const CodePoint& point, PointName& name) {
    if (point.domain == Domain::guest_user) {
      questions_.push_back({&name.frames, FrameKind::guest_user, "[guest user]"});
      name.lack = {"a host cannot see which of a guest's programs ran", "record inside the guest"};
    } else {
      questions_.push_back({&name.frames, FrameKind::hypervisor, "[hypervisor]"});
      name.lack = {"the hypervisor ran", "record on the host"};
    }
  }

  void ask_about_user(const CodePoint& point, PointName& name) {
    if (point.file == Site::kNoFile) {
      questions_.push_back({&name.frames, FrameKind::user, "[unknown]"});
      if (point.address == Site::kHiddenCaller) return;
      name.lack = {"the recording does not say what was mapped at some addresses",
                   "if records were lost, record at a lower frequency"};
      return;
    }
    const RecordedFile& file = recording_.files[point.file];
    if (file.anonymous_in) return ask_about_generated(point, *file.anonymous_in, name);
    questions_.push_back({&name.frames, FrameKind::user, file.path.substr(file.path.rfind('/') + 1),
                          point.binary, point.address});
    if (point.binary != nullptr && point.binary->functions().find(point.address) != nullptr) return;
    if (point.binary == nullptr) {
      name.lack = finder_.lack_of(point.file);
    } else if (!point.binary->has_symbol_table() && file.path != "[vdso]") {
      name.lack = {fmt::format("only exported names for {} ({})", file.path,
                               finder_.identity_of(point.file)),
                   "add its debug file with `pack symbols add`"};
    } else {
      name.lack = {fmt::format("code that no symbol covers in {}", file.path),
                   "add a debug file with its local symbols, if there is one"};
    }
  }

  const std::optional<symbols::JitMap>& jit_map(uint32_t pid) {
    const auto [known, is_new] = jit_maps_.try_emplace(pid);
    for (const fs::path& folder : sources_.jit_folders) {
      const fs::path file = folder / fmt::format("perf-{}.map", pid);
      if (is_new && !known->second && is_file(file)) known->second = symbols::JitMap::read(file);
    }
    return known->second;
  }

  void ask_about_generated(const CodePoint& point, uint32_t mapped_by, PointName& name) {
    const std::string file = fmt::format("perf-{}.map", point.pid);
    symbols::JitMap::Match match;
    // A child has its parent's code until it compiles its own.
    for (const uint32_t pid : {point.pid, mapped_by}) {
      if (match.name.empty() && !match.is_ambiguous && jit_map(pid))
        match = jit_map(pid)->find(point.address);
    }
    questions_.push_back(
        {&name.frames, FrameKind::user, "[jit]", nullptr, 0,
         is_mangled(match.name) ? symbols::demangle(match.name, false) : match.name});
    if (match.is_ambiguous) {
      name.lack = {file + " gives some addresses several names",
                   "have the runtime keep its code in place"};
    } else if (match.name.empty()) {
      name.lack = {
          fmt::format("generated code that {} {}", jit_map(point.pid) ? "is not in" : "has no",
                      file),
          "have the runtime write that file, and put it beside the recording or in --jit-maps"};
    }
  }

  symbols::KernelNames& kernel_names(Domain domain) {
    const bool is_guest = domain == Domain::guest_kernel;
    std::optional<symbols::KernelNames>& names = is_guest ? guest_names_ : kernel_names_;
    if (names) return *names;
    std::vector<uint64_t> sampled;
    for (const CodePoint& point : points_) {
      if (point.domain == domain && point.file == Site::kNoFile) sampled.push_back(point.address);
    }
    SymbolFinder& finder = is_guest ? guest_finder_ : finder_;
    return names.emplace(
        is_guest ? recording_.guest_kernel : recording_.kernel, is_guest,
        is_guest ? finder.guest_kernel(sources_.guest_boot) : finder.kernel(),
        is_guest ? sources_.guest_boot : sources_.boot,
        [&finder](const std::string& name, const std::string& id) {
          return finder.module(name, id);
        },
        sampled);
  }

  void ask_about_kernel(const CodePoint& point, PointName& name) {
    const bool is_guest = point.domain == Domain::guest_kernel;
    const FrameKind kind = is_guest ? FrameKind::guest_kernel : FrameKind::kernel;
    if (point.file != Site::kNoFile) {
      questions_.push_back({&name.frames, kind, "[generated]", nullptr, 0,
                            recording_.kernel.generated[point.file].name});
      return;
    }
    const symbols::KernelNames& names = kernel_names(point.domain);
    const auto ask = [&](const symbols::KernelNames::Location& location, Profile::Stack& frames) {
      const std::string part = location.module.empty() ? "kernel" : location.module;
      questions_.push_back({&frames, kind, fmt::format("[{}{}]", is_guest ? "guest " : "", part),
                            sources_.with_inlined ? location.binary : nullptr, location.address,
                            symbols::demangle(location.symbol, false)});
      if (is_guest && location.symbol.empty() && location.module.empty()) {
        questions_.back().function = "[unknown]";
      }
    };
    symbols::KernelNames::Location location = names.locate(point.address, point.module_area);
    // The kernel starts a new thread with a return to the first byte of these.
    if (point.is_return && !location.symbol.starts_with("ret_from_")) {
      if (location.is_first_byte) ask(location, name.if_interrupted);
      location = names.locate(point.address - 1, point.module_area);
    }
    ask(location, name.frames);
    name.enters_kernel = enters_kernel(location.symbol);
    name.leaves_program = leaves_program(location.symbol);
    if (location.symbol.empty()) name.lack = names.lack_at(location);
  }

  void consult_binaries() {
    std::map<const symbols::Binary*, std::vector<Question*>> by_binary;
    for (Question& question : questions_) {
      if (question.binary != nullptr) by_binary[question.binary].push_back(&question);
    }
    std::vector<std::span<Question*>> shares;
    for (auto& [binary, asked] : by_binary) {
      const size_t size = std::max(kFewestPerReader, asked.size() / jobs() + 1);
      for (size_t at = 0; at < asked.size(); at += size) {
        shares.push_back(std::span(asked).subspan(at, std::min(size, asked.size() - at)));
      }
    }
    parallel_for(shares.size(), [&](size_t share) {
      std::vector<uint64_t> addresses;
      for (const Question* question : shares[share]) addresses.push_back(question->address);
      std::vector<symbols::Places> answers = shares[share][0]->binary->describe(
          addresses, sources_.with_inlined ? symbols::Detail::inlined : symbols::Detail::symbols);
      for (size_t i = 0; i < answers.size(); ++i) shares[share][i]->answer = std::move(answers[i]);
    });
  }

  Profile::Knowledge knowledge_behind(const Question& question) const {
    using enum Profile::Knowledge;
    if (question.binary != nullptr && sources_.with_inlined &&
        question.binary->has_readable_dwarf()) {
      return inlined_functions;
    }
    if (!question.function.empty()) return question.function == "[unknown]" ? nothing : names;
    if (question.binary == nullptr) return nothing;
    return question.binary->has_symbol_table() ? names : exported_names;
  }

  void add_frames(Profile& profile) {
    for (const Question& question : questions_) {
      Profile::Knowledge& known = profile.objects[question.object];
      known = std::max(known, knowledge_behind(question));
    }
    Interner files(profile.files);
    Interner functions(profile.functions);
    Interner frames(profile.frames);
    for (auto& [stack, kind, object, binary, address, function, places] : questions_) {
      std::string& called = places.back().function;
      if (!function.empty()) called = function;
      if (called.empty()) called = name_of_unnamed(object);
      for (const symbols::Place& place : places) {
        if (place.function.empty()) continue;
        const Profile::Frame frame{
            functions.index_of({place.function, object, kind},
                               hash_of_items(place.function) + hash_of_items(object) * 3),
            files.index_of(place.file), place.line, &place != &places.back()};
        stack->push_back(frames.index_of(frame, uint64_t{frame.function} << 32 | frame.line));
      }
    }
  }

  const std::vector<CodePoint>& points_;
  const Recording& recording_;
  const NameSources& sources_;
  SymbolFinder& finder_;
  SymbolFinder guest_finder_;
  std::optional<symbols::KernelNames> kernel_names_;
  std::optional<symbols::KernelNames> guest_names_;
  std::map<uint32_t, std::optional<symbols::JitMap>> jit_maps_;
  std::vector<Question> questions_;
  std::vector<PointName> names_;
};

}  // namespace

std::vector<PointName> name_points(RawSamples& raw, const Recording& recording,
                                   const NameSources& sources, SymbolFinder& finder,
                                   Profile& profile) {
  return Namer(raw, recording, sources, finder).name(profile);
}

}  // namespace pack::profile
