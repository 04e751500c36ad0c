#include "base/parallel.h"
#include "formats/perfdata/recording.h"
#include "fuzz.h"

void pack::fuzz(const Bytes& input) {
  set_jobs(1);
  const Recording recording = Recording::read(input, "perf.data");
  recording.for_each_sample(1, [&](size_t worker, const Sample& sample) {
    require(worker == 0, "one worker has the number 0");
    require(sample.callchain.size() % 8 == 0 && sample.registers.size() % 8 == 0,
            "addresses and registers are whole");
    // Copying lets the sanitizer see a view that reaches past its record.
    const std::string copy = std::string(sample.stack).append(sample.registers);
    require(copy.size() <= UINT16_MAX, "a sample fits in a record");
    recording.timeline.thread_name(sample.tid, sample.time);
    const AddressSpace* space = recording.timeline.address_space(sample.pid, sample.time);
    const auto look_up = [&](uint64_t address) {
      const Mapping* mapping = space != nullptr ? space->find(address, sample.time) : nullptr;
      require(mapping == nullptr || (mapping->start <= address && address < mapping->end),
              "a mapping holds the address that it was found by");
    };
    look_up(sample.address);
    sample.for_each_caller([&](Domain, uint64_t address, bool) { look_up(address); });
  });
}
