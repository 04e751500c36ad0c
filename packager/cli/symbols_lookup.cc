#include "cli/console.h"
#include "cli/symbols_common.h"
#include "symbols/lookup/lookup.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string bundle;
  std::string id;
  Strings addresses;

  const Parameters parameters{
      {"BUNDLE", &bundle, "A bundle directory or an exported one"},
      {"ID", &id, "A build id or its start, a path in the image, or `kernel`"},
      {"ADDRESS", &addresses, "In hexadecimal, as nm prints them"},
      json_flag()};
};

uint64_t parse_address(std::string_view text) {
  const bool has_prefix = text.starts_with("0x") || text.starts_with("0X");
  if (const auto address = parse_number(text.substr(has_prefix ? 2 : 0), 16)) return *address;
  fail("bad-value", "`{}` is not an address\n  write it in hexadecimal, like 0x401a2c", text);
}

Json json_of(uint64_t address, const symbols::Places& places) {
  Json frames = Json::array();
  for (const symbols::Place& place : places) {
    frames.push(Json::object({{"function", Json::text_or_null(place.function)},
                              {"file", Json::text_or_null(place.file)},
                              {"line", place.line == 0 ? Json() : Json(place.line)},
                              {"inlined", &place != &places.back()}}));
  }
  return Json::object({{"address", fmt::format("{:#x}", address)}, {"frames", frames}});
}

void print_places(uint64_t address, const symbols::Places& places) {
  for (const symbols::Place& place : places) {
    print("{} {}", &place == places.data() ? fmt::format("{:#x}", address) : "  inlined into",
          place.function.empty() ? "[unknown]" : printable(place.function));
    if (!place.file.empty()) print(" at {}:{}", printable(place.file), place.line);
    print("\n");
  }
}

int run_lookup(const Arguments& arguments) {
  std::vector<uint64_t> addresses;
  addresses.reserve(arguments.addresses.size());
  for (const std::string& text : arguments.addresses) addresses.push_back(parse_address(text));
  const symbols::Bundle bundle = symbols::Bundle::open(arguments.bundle);
  const symbols::BundleItem& item =
      *blame({arguments.bundle}, [&] { return &symbols::item_called(bundle, arguments.id); });
  const std::vector<symbols::Places> found = symbols::look_up(item, addresses);

  Json all = Json::array();
  bool is_complete = true;
  for (size_t i = 0; i < found.size(); ++i) {
    is_complete = is_complete && !found[i].back().function.empty();
    all.push(json_of(addresses[i], found[i]));
    if (!console().wants_json) print_places(addresses[i], found[i]);
  }
  if (console().wants_json)
    console().set_result(Json::object({{"ok", is_complete}, {"addresses", all}}));
  if (is_complete) return kExitOk;
  note("missing-symbols",
       "{} has no name for some of these\n  an address counts as in the file itself, as nm prints "
       "it",
       item.name);
  return kExitCheckFailed;
}

const Registration kLookup("symbols lookup",
                           "Give the function, file, line and inlined callers of addresses",
                           "pack symbols lookup out/demo/symbols /usr/bin/workload 0x401a2c",
                           run_lookup);

}  // namespace
}  // namespace pack::cli
