#pragma once

#include <string>

#include "base/json.h"
#include "cli/command.h"
#include "symbols/bundle/store.h"

// What the `symbols` commands share.

namespace pack::cli {

// `names` or `full`; `usual` where the flag was not given.
symbols::Holds parse_level(const std::string& text, symbols::Holds usual);
Parameter level_flag(std::string* value, const std::string& usual);
// Fails for a command that was given no -o.
void require_output(const std::string& output, std::string_view what);

uint64_t size_of(const symbols::BundleItem& item);
// Prints a line for each; with --json, returns them instead.
Json list_items(const symbols::Items& items);

// Gives whichever was asked for.
void print_result(const Json& json, const std::string& text);
// Also warns of the items that will not give names. `json` is the rest of the result.
void print_stored(const symbols::Stored& stored, Json json = Json::object());

}  // namespace pack::cli
