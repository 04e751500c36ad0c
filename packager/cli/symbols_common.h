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
Parameter json_flag(bool* value);
// Fails for a command that was given no -o.
void require_output(const std::string& output, std::string_view what);

uint64_t size_of(const symbols::BundleItem& item);
Json to_json(const symbols::KeyedItem& keyed);
void print_item(const symbols::KeyedItem& keyed);

// Warns of the items that will not give names, and returns the counts.
Json stored_json(const symbols::Stored& stored);
void print_stored(const symbols::Stored& stored, bool as_json);

}  // namespace pack::cli
