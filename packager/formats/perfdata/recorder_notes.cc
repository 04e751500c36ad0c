#include "formats/perfdata/recorder_notes.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "formats/perfdata/packed_notes.h"

namespace pack::inline formats {
namespace {

std::string_view take_field(std::string_view& rest) {
  const std::string_view field = rest.substr(0, rest.find(' '));
  rest.remove_prefix(std::min(field.size() + 1, rest.size()));
  return field;
}

uint64_t take_number(std::string_view& rest) {
  return parse_number(take_field(rest), 16).value_or(0);
}

Moment take_moment(std::string_view& rest) {
  const uint64_t after = take_number(rest);
  return {after, take_number(rest)};
}

std::string id_in(std::string_view text) {
  return std::string(is_hex(text) ? text : "");
}

}  // namespace

void RecorderNotes::add(std::string_view body) {
  if (!body.starts_with(NOTE_MARK)) return;
  std::string_view rest = body.substr(0, body.find('\0'));
  take_field(rest);
  const std::string_view kind = take_field(rest);
  if (kind == "kernel" || kind == "vdso") {
    (kind == "kernel" ? kernel_ : vdso_) = id_in(rest);
  } else if (kind == "modules") {
    has_all_modules_ = true;
  } else if (kind == "unsampled") {
    unsampled_processors_.insert(take_number(rest));
  } else if (kind == "stream" || kind == "end") {
    (kind == "stream" ? is_stream_ : has_end_) = true;
  } else if (const auto part = data_of_note(body, "kallsyms")) {
    kallsyms_ += part->substr(0, part->find('\0'));
  } else if (const auto attr = data_of_note(body, kind); attr && kind.ends_with("-event")) {
    if (kind == "stack-event") stack_event_ = *attr;
    if (kind == "snapshot-event") snapshot_event_ = *attr;
  } else if (kind == "file") {
    const uint64_t inode = take_number(rest);
    const uint64_t generation = take_number(rest);
    const std::string_view what = take_field(rest);
    files_[{inode, generation, std::string(rest)}].emplace(what);
  } else {
    add_about_module(kind, rest);
  }
}

void RecorderNotes::add_about_module(std::string_view kind, std::string_view rest) {
  const Moment moment = has({"load", "live", "unload"}, kind) ? take_moment(rest) : Moment();
  const std::string name(take_field(rest));
  if (kind == "load") {
    const uint64_t start = take_number(rest);
    latest_module_[name] = modules_.size();
    modules_.push_back({.name = name,
                        .start = start,
                        .end = start + std::min(take_number(rest), ~start),
                        .loaded = moment,
                        .initialised = kNever});
  }
  const auto latest = latest_module_.find(name);
  if (latest == latest_module_.end()) return;
  ModuleLoad& module = modules_[latest->second];
  if (kind == "id") module.build_id = id_in(rest);
  if (kind == "live" || (kind == "unload" && module.initialised == kNever)) {
    module.initialised = moment;
  }
  if (kind == "unload") module.unloaded = moment;
  if (kind == "section") {
    const uint64_t address = take_number(rest);
    module.sections[std::string(rest)] = address;
  }
}

void RecorderNotes::apply_to(RecordedFile& file) const {
  if (file.path == "[vdso]" && file.build_id.empty()) file.build_id = vdso_;
  const auto noted = files_.find({file.inode, file.generation, file.path});
  // One that has no inode has its build id from the kernel.
  if (noted == files_.end() || file.inode == 0) return;
  const std::string_view what =
      noted->second.size() == 1 ? *noted->second.begin() : std::string_view(NOTE_CHANGED);
  file.build_id = id_in(what);
  file.was_replaced = what == NOTE_CHANGED;
  if (what.starts_with(NOTE_CODE)) {
    file.code_checksum = parse_number(what.substr(std::string_view(NOTE_CODE).size()), 16);
  }
}

void RecorderNotes::apply_to(Recording& recording) const {
  for (RecordedFile& file : recording.files) apply_to(file);
  recording.unsampled_processors.assign(unsampled_processors_.begin(), unsampled_processors_.end());
  RecordedKernel& kernel = recording.kernel;
  if (!kernel_.empty()) kernel.build_id = kernel_;
  for (RecordedKernel::Part& part : kernel.modules) {
    const auto noted = std::ranges::find(modules_, part.name, &ModuleLoad::name);
    if (noted != modules_.end() && !noted->build_id.empty()) part.build_id = noted->build_id;
  }
  // Stock perf does not know of these events, so they come after all of its own.
  for (const auto& [attr, event] : {std::pair(&stack_event_, &recording.stack_event),
                                    std::pair(&snapshot_event_, &recording.snapshot_event)}) {
    if (attr->empty() || recording.events.all().empty()) continue;
    *event = recording.events.all().size();
    recording.events.add(*attr, "");
  }
  // A part of the list would give its last name to all that follows.
  if (has_end_) recording.kallsyms = Bytes(kallsyms_);
  const bool has_addresses = std::ranges::count(modules_, 0U, &ModuleLoad::start) == 0;
  if (has_all_modules_ && has_addresses && recording.text_losses.vital_packets == 0 &&
      recording.events.have_times() &&
      std::ranges::all_of(recording.events.all(), &Event::has_monotonic_times)) {
    kernel.module_history = modules_;
  }
}

}  // namespace pack::inline formats
