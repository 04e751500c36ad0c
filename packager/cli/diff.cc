#include "cli/command.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string first;
  std::string second;
  ReadFlags read;

  const Parameters parameters =
      read.after({{"A", &first, kImageHelp}, {"B", &second, "Another"}, json_flag()});
};

struct Change {
  std::string kind;
  const Entry* before;
  const Entry* after;
  Strings what{};
};

std::map<ImagePath, Change> compare(const Tree& before, const Tree& after) {
  std::map<ImagePath, Change> changes;
  for (const auto& [path, entry] : before) {
    const Entry* twin = after.find(path);
    if (twin == nullptr) {
      changes.emplace(path, Change{"removed", &entry, nullptr});
    } else if (Strings what = differences(entry, *twin); !what.empty()) {
      changes.emplace(path, Change{"changed", &entry, twin, std::move(what)});
    }
  }
  for (const auto& [path, entry] : after) {
    if (before.find(path) == nullptr) changes.emplace(path, Change{"added", nullptr, &entry});
  }
  return changes;
}

std::string size_text(const Entry& entry) {
  return entry.is_file() ? count_of(entry.size(), "byte") : to_string(entry.type);
}

void print_changes(const std::map<ImagePath, Change>& changes, const Initrd& before,
                   const Initrd& after) {
  for (const auto& [path, change] : changes) {
    Strings details = change.what;
    if (change.what.empty()) {
      details.push_back(size_text(change.before != nullptr ? *change.before : *change.after));
    }
    if (has(change.what, "content")) {
      details[0] =
          fmt::format("content, {} -> {}", change.before->size(), size_text(*change.after));
    }
    print("{:<8} {}  ({})\n", change.kind, printable(path.str()), printable(join(details, "; ")));
  }
  if (changes.empty()) return;
  print("{}; unpacked {} -> {}; image {} -> {}\n", count_of(changes.size(), "difference"),
        human_size(before.tree.file_bytes()), human_size(after.tree.file_bytes()),
        human_size(before.size), human_size(after.size));
}

Json changes_to_json(const std::map<ImagePath, Change>& changes, const std::string& kind) {
  Json items = Json::array();
  for (const auto& [path, change] : changes) {
    if (change.kind != kind) continue;
    Json item =
        verify::entry_to_json(path, change.after != nullptr ? *change.after : *change.before);
    if (!change.what.empty()) {
      item.set("old_size", change.before->size());
      item.set("differences", change.what);
    }
    items.push(item);
  }
  return items;
}

int run_diff(const Arguments& arguments) {
  const Initrd before =
      arguments.read.open(arguments.first).read(keep_all, arguments.read.limits());
  const Initrd after =
      arguments.read.open(arguments.second).read(keep_all, arguments.read.limits());
  const int first_status = console().add_problems(arguments.first, before);
  const int second_status = console().add_problems(arguments.second, after);
  const std::map<ImagePath, Change> changes = compare(before.tree, after.tree);
  if (console().wants_json) {
    Json json = Json::object({{"same", changes.empty()}});
    for (const char* kind : {"added", "removed", "changed"}) {
      json.set(kind, changes_to_json(changes, kind));
    }
    console().set_result(json);
  } else {
    print_changes(changes, before, after);
  }
  return changes.empty() ? std::max(first_status, second_status) : kExitCheckFailed;
}

const Registration kDiff("diff", "Show what was added, removed and changed between two images",
                         "pack diff out/production out/dev", run_diff);

}  // namespace
}  // namespace pack::cli
