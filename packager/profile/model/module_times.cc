#include "profile/model/module_times.h"

#include "profile/model/interner.h"

namespace pack::profile {
namespace {

bool is_module_tool(std::string_view thread) {
  return thread == "modprobe" || thread == "insmod" || thread == "rmmod" || thread == "kmod";
}

bool unloads(std::string_view function) {
  return contains(function, "sys_delete_module") || function == "free_module";
}

bool loads(std::string_view function) {
  return function == "load_module" || function == "do_init_module" ||
         function == "do_one_initcall" || contains(function, "init_module");
}

// This reads every sample, whatever the filters say.
symbols::ModuleChanges find_changes(const Recording& recording, const symbols::KernelNames& names) {
  symbols::ModuleChanges changes;
  const auto add_change = [&](uint64_t time, bool is_unloading) {
    changes.first = std::min(time, changes.first.value_or(time));
    changes.last = std::max(time, changes.last.value_or(time));
    if (is_unloading)
      changes.first_unloading = std::min(time, changes.first_unloading.value_or(time));
  };
  const auto take_thread = [&](const std::string& name, uint64_t time) {
    if (is_module_tool(name)) add_change(time, name == "rmmod");
  };
  recording.timeline.for_each_name(take_thread);
  if (!changes.first && !names.have_modules_changed()) return changes;

  recording.for_each_sample(1, [&](size_t, const Sample& sample) {
    if (const std::string* name = recording.timeline.thread_name(sample.tid, sample.time)) {
      take_thread(*name, sample.time);
    }
    const auto take_frame = [&](Domain domain, uint64_t address, bool /*is_first*/) {
      const std::string_view symbol = domain == Domain::kernel ? names.locate(address).symbol : "";
      const std::string_view function = symbol.substr(0, symbol.find('.'));
      if (loads(function) || unloads(function)) add_change(sample.time, unloads(function));
    };
    take_frame(sample.domain, sample.address, true);
    sample.for_each_caller(take_frame);
  });
  return changes;
}

}  // namespace

void place_modules(const Recording& recording, Domain domain, symbols::KernelNames& names,
                   RawSamples& raw) {
  if (domain == Domain::kernel && !recording.kernel.module_history) {
    names.allow_for(find_changes(recording, names));
  }
  const auto is_in_module = [&](uint32_t index) {
    const CodePoint& point = raw.points[index];
    return point.domain == domain && point.file == Site::kNoFile &&
           names.modules().covers(point.address);
  };
  std::vector<bool> has_module;
  has_module.reserve(raw.stacks.size());
  for (const RawStack& stack : raw.stacks) {
    has_module.push_back(std::ranges::any_of(stack.points, is_in_module));
  }

  Interner points(raw.points);
  Interner stacks(raw.stacks);
  for (Profile::Sample& sample : raw.samples) {
    if (!has_module[sample.stack]) continue;
    RawStack stack = raw.stacks[sample.stack];
    for (uint32_t& index : stack.points) {
      if (!is_in_module(index)) continue;
      CodePoint point = raw.points[index];
      point.module_area =
          names.modules().area_at(point.address - (point.is_return ? 1 : 0), sample.time);
      index = points.index_of(point, point.address ^ point.module_area << 32);
    }
    sample.stack = stacks.index_of(stack, hash_of_items(stack.points));
  }
}

}  // namespace pack::profile
