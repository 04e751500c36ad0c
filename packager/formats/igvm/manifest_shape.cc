#include "formats/igvm/manifest_shape.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

// The tables follow vm/loader/igvmfilegen_config in microsoft/openvmm.

namespace pack::inline formats {
namespace {

enum class Presence { required, may_be_absent, may_be_null };

struct Field {
  std::string key;
  // One of kLargest or kShapes, or `flag`, `text`, `c-text` or `guests`. Empty for a bare name.
  std::string type{};
  Presence presence = Presence::required;
};

struct Shape {
  enum class Kind { object, closed_object, choice };
  Kind kind;
  std::vector<Field> fields;
};

const std::map<std::string, uint64_t> kLargest{
    {"u8", UINT8_MAX}, {"u32", UINT32_MAX}, {"u64", UINT64_MAX}};

std::vector<Field> policy_fields(std::vector<Field> more) {
  more.insert(more.end(), {{"require_ephemeral_vmgs", "flag"},
                           {"require_secure_boot", "flag"},
                           {"require_secure_boot_vars", "flag"},
                           {"require_bcd_integrity", "flag"},
                           {"custom_uefi_json", "text"}});
  return more;
}

const Shape& shape_of(const std::string& type) {
  using enum Presence;
  using enum Shape::Kind;
  static const std::map<std::string, Shape> shapes{
      {"manifest", {object, {{"guest_arch", "text"}, {"guest_configs", "guests"}}}},
      {"guest",
       {object,
        {{"guest_svn", "u32"},
         {"max_vtl", "u8"},
         {"isolation_type", "isolation"},
         {"image", "image"}}}},
      {"isolation", {choice, {{"none"}, {"vbs", "vbs"}, {"snp", "snp"}, {"tdx", "tdx"}}}},
      {"vbs", {object, {{"enable_debug", "flag"}}}},
      {"snp",
       {object,
        {{"shared_gpa_boundary_bits", "u8", may_be_null},
         {"policy", "u64"},
         {"enable_debug", "flag"},
         {"injection_type", "injection"},
         {"secure_avic", "avic", may_be_absent}}}},
      {"injection", {choice, {{"normal"}, {"restricted"}}}},
      {"avic", {choice, {{"enabled"}, {"disabled"}}}},
      {"tdx", {object, {{"enable_debug", "flag"}, {"sept_ve_disable", "flag"}}}},
      {"image",
       {choice,
        {{"none"},
         {"uefi", "uefi"},
         {"openhcl", "openhcl"},
         {"linux", "linux"},
         {"snp_linux_direct", "direct"}}}},
      {"uefi", {object, {{"config_type", "uefi-config"}}}},
      {"uefi-config", {choice, {{"none"}, {"igvm"}}}},
      {"openhcl",
       {object,
        {{"command_line", "text", may_be_absent},
         {"static_command_line", "flag", may_be_absent},
         {"memory_page_base", "u64", may_be_null},
         {"memory_page_count", "u64"},
         {"uefi", "flag", may_be_absent},
         {"linux", "linux", may_be_null},
         {"product_policy", "product", may_be_null}}}},
      {"product", {choice, {{"sivm", "sivm"}, {"cwcow", "cwcow"}}}},
      {"sivm", {closed_object, policy_fields({})}},
      {"cwcow", {closed_object, policy_fields({{"require_secure_avic", "flag"}})}},
      {"linux", {object, {{"use_initrd", "flag"}, {"command_line", "c-text"}}}},
      {"direct",
       {object,
        {{"linux", "linux"},
         {"processor_count", "u32"},
         {"memory_page_count", "u64"},
         {"c_bit_position", "u8"}}}},
  };
  return shapes.at(type);
}

Strings keys_of(const Shape& shape) {
  Strings keys;
  for (const Field& field : shape.fields) keys.push_back(field.key);
  return keys;
}

void check_value(const Json& value, const std::string& type, const std::string& place);

void check_object(const Json& object, const Shape& shape, const std::string& place) {
  const Strings present = object.keys();
  const Strings known = keys_of(shape);
  for (const std::string& key : present) {
    if (has(known, key)) continue;
    if (shape.kind == Shape::Kind::closed_object) {
      fail("igvm-refused", "{}: igvmfilegen knows no key `{}` here{}", place, key,
           suggest(key, known));
    }
    warn("igvm-ignored-key", "{}: igvmfilegen would ignore the key `{}`; it is passed on{}", place,
         key, did_you_mean(key, known));
  }
  for (const auto& [key, type, presence] : shape.fields) {
    if (!object[key].is_null()) {
      check_value(object[key], type, place + ": " + key);
    } else if (presence == Presence::required) {
      fail("igvm-refused",
           "{} has no `{}`, which igvmfilegen requires\n  add it, or mend its spelling", place,
           key);
    } else if (presence == Presence::may_be_absent && has(present, key)) {
      fail("igvm-refused", "{}: igvmfilegen takes no null for `{}`\n  leave the key out", place,
           key);
    }
  }
}

void check_choice(const Json& choice, const Shape& shape, const std::string& place) {
  const std::string name = chosen_name(choice);
  const auto field = std::ranges::find(shape.fields, name, &Field::key);
  if (field == shape.fields.end()) {
    fail("igvm-refused", "{}: igvmfilegen knows no `{}`{}", place, name,
         suggest(name, keys_of(shape)));
  }
  const Json settings = chosen(choice, name);
  if (field->type.empty() && !settings.is_null()) {
    fail("igvm-refused", "{0}: `{1}` has no settings\n  write it as \"{1}\"", place, name);
  }
  if (field->type.empty()) return;
  if (settings.is_null()) {
    fail("igvm-refused", "{0}: `{1}` needs its settings\n  write {{\"{1}\": {{...}}}}, with {2}",
         place, name, join(keys_of(shape_of(field->type)), ", "));
  }
  check_value(settings, field->type, place + ": " + name);
}

// Json's accessors fail on a wrong type.
void check_value(const Json& value, const std::string& type, const std::string& place) {
  if (const auto largest = kLargest.find(type); largest != kLargest.end()) {
    if (value.number() > largest->second) {
      fail("igvm-refused", "{} is {}\n  igvmfilegen takes {} at most", place, value.number(),
           largest->second);
    }
  } else if (type == "flag") {
    value.flag();
  } else if (type == "text") {
    value.text();
  } else if (type == "c-text") {
    if (c_text(value).find('\0') != std::string::npos) {
      fail("igvm-refused", "{} has a NUL in it, which igvmfilegen refuses\n  take it out", place);
    }
  } else if (type == "guests") {
    size_t number = 0;
    for (const Json& guest : value.items()) {
      check_value(guest, "guest", fmt::format("{}[{}]", place, number++));
    }
  } else {
    const Shape& shape = shape_of(type);
    (shape.kind == Shape::Kind::choice ? check_choice : check_object)(value, shape, place);
  }
}

}  // namespace

void check_manifest_shape(const Json& manifest, const std::string& file) {
  check_value(manifest, "manifest", file);
}

std::string chosen_name(const Json& choice) {
  return choice.is_object() ? join(choice.keys(), ", ") : choice.text();
}

Json chosen(const Json& choice, const std::string& name) {
  return choice.is_object() ? choice[name] : Json();
}

std::string c_text(const Json& value) {
  if (!value.is_array()) return value.text();
  std::string text;
  for (const Json& byte : value.items()) text += static_cast<char>(byte.number());
  return text;
}

}  // namespace pack::inline formats
