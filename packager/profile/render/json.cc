#include "base/text.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

Json amount_of(const Amount& amount) {
  return Json::object({{"samples", amount.samples}, {"weight", amount.weight}});
}

Json quality_of(const Profile& profile) {
  const Quality& quality = profile.quality;
  Json shortfalls = Json::array();
  for (const auto& [amount, cause, cure] : quality.shortfalls) {
    Json shortfall = amount_of(amount);
    shortfall.set("cause", cause);
    shortfall.set("cure", Json::text_or_null(cure));
    shortfalls.push(shortfall);
  }
  Json other_events = Json::object();
  for (const auto& [event, samples] : quality.other_events) other_events.set(event, samples);
  return Json::object({{"unwound", amount_of(quality.unwound)},
                       {"unwound_and_named", amount_of(quality.unwound_and_named)},
                       {"inferred", amount_of(quality.inferred)},
                       {"idle", amount_of(quality.idle)},
                       {"lost_samples", quality.lost},
                       {"shortfalls", shortfalls},
                       {"other_events", other_events},
                       {"damage", quality.damage},
                       {"remarks", quality.remarks}});
}

Json threads_of(const Profile& profile) {
  struct Row {
    const Profile::Thread* thread = nullptr;
    uint64_t total = 0;
    std::map<ThreadState, uint64_t> by_state;
  };
  std::vector<Row> rows(profile.threads.size());
  for (const Profile::Sample& sample : profile.samples) {
    Row& row = rows[sample.thread];
    row.thread = &profile.threads[sample.thread];
    row.total += sample.weight;
    row.by_state[sample.state] += sample.weight;
  }
  std::erase_if(rows, [](const Row& row) { return row.thread == nullptr; });
  std::ranges::stable_sort(rows, std::greater(), &Row::total);
  Json threads = Json::array();
  for (Row& row : rows) {
    Json thread = Json::object({{"pid", row.thread->pid},
                                {"tid", row.thread->tid},
                                {"name", row.thread->name},
                                {"total", row.total}});
    for (const ThreadState state : {ThreadState::blocked, ThreadState::preempted}) {
      if (profile.view != View::cpu) thread.set(to_string(state), row.by_state[state]);
    }
    threads.push(thread);
  }
  return threads;
}

Json functions_of(const Summary& summary) {
  std::vector<FunctionCounts> rows = summary.by_function();
  std::ranges::sort(rows, [](const FunctionCounts& a, const FunctionCounts& b) {
    return std::tie(b.self.weight, b.total.weight, a.function->name, a.function->object) <
           std::tie(a.self.weight, a.total.weight, b.function->name, b.function->object);
  });
  Json functions = Json::array();
  for (const auto& [function, self, total] : rows) {
    Json row = Json::object({{"name", function->name},
                             {"object", function->object},
                             {"self", self.weight},
                             {"total", total.weight},
                             {"kind", function->category()},
                             {"inlined", function->is_inlined}});
    if (summary.is_comparison()) {
      row.set("self_before", self.weight_before);
      row.set("total_before", total.weight_before);
    }
    functions.push(row);
  }
  return functions;
}

void add_totals(const Profile& profile, Json& json) {
  json.set("recording", profile.name);
  json.set("view", to_string(profile.view));
  json.set("event", profile.event);
  json.set("unit", profile.counts_time ? "ns" : "events");
  json.set("total", profile.total().weight);
  json.set("samples", profile.total().samples);
  json.set("duration_ns", profile.has_times ? Json(profile.duration_ns()) : Json());
  json.set("threads", threads_of(profile));
  json.set("quality", quality_of(profile));
}

}  // namespace

Json json_report(const Summary& summary) {
  Json json = Json::object({{"generator", kGenerator}});
  add_totals(summary.profile, json);
  json.set("functions", functions_of(summary));
  if (summary.is_comparison()) {
    Json before = Json::object();
    add_totals(*summary.before, before);
    json.set("before", before);
  }
  return json;
}

Json json_of(const std::vector<FunctionLines>& functions) {
  Json list = Json::array();
  for (const FunctionLines& one : functions) {
    Json lines = Json::array();
    for (const FunctionLines::Line& line : one.lines) {
      lines.push(Json::object({{"file", Json::text_or_null(line.file)},
                               {"line", line.number > 0 ? Json(line.number) : Json()},
                               {"self", line.self.weight},
                               {"total", line.total.weight},
                               {"text", line.text}}));
    }
    list.push(Json::object({{"name", one.function.name},
                            {"object", one.function.object},
                            {"self", one.self.weight},
                            {"total", one.total.weight},
                            {"lines", lines}}));
  }
  return list;
}

}  // namespace pack::profile
