#include "igvm/inputs.h"

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"

namespace pack {
namespace {

const char* guest_arch(Arch arch) {
  return arch == Arch::x86_64 ? "x64" : "aarch64";
}

Json plain_linux_manifest(const IgvmRequest& request) {
  std::string command_line = request.arch == Arch::x86_64 ? "console=ttyS0" : "console=ttyAMA0";
  if (request.init != "/init") command_line += fmt::format(" rdinit=\"{}\"", request.init);
  const Json linux_image = Json::object({{"use_initrd", true}, {"command_line", command_line}});
  Json configs = Json::array();
  configs.push(Json::object({{"guest_svn", 1},
                             {"max_vtl", 0},
                             {"isolation_type", "none"},
                             {"image", Json::object({{"linux", linux_image}})}}));
  return Json::object({{"guest_arch", guest_arch(request.arch)}, {"guest_configs", configs}});
}

void warn_if_closed_to_perf(const Json& config, const IgvmRequest& request) {
  const Json isolation = config["isolation_type"];
  const std::string command_line = config["image"]["openhcl"]["command_line"].text();
  if (!request.with_perf_tools || !isolation.is_object() ||
      contains(command_line, "OPENHCL_CONFIDENTIAL_DEBUG=1"))
    return;
  warn(
      "{}: nobody can start perf in the {} guest, which is isolated\n"
      "  OPENHCL_CONFIDENTIAL_DEBUG=1 on its command line allows it, and gives up its secrecy from "
      "the host",
      request.manifest_name, join(isolation.keys(), ", "));
}

}  // namespace

void check_igvm_resource(const std::string& name, const fs::path& path) {
  const Strings known{
      "underhill_kernel", "underhill_initrd", "underhill_sidecar", "openhcl_boot", "uefi",
      "linux_kernel",     "linux_initrd"};
  if (!has(known, name)) fail("igvmfilegen has no resource `{}`{}", name, suggest(name, known));
  if (!is_file(path)) fail("the resource {} is {}, which does not exist", name, path.native());
}

std::optional<IgvmInputs> make_igvm_inputs(const IgvmRequest& request) {
  if (request.arch == Arch::riscv64) {
    if (request.manifest) fail("IGVM has no riscv64 guests\n  remove `igvm` from the manifest");
    return std::nullopt;
  }
  const Json manifest = request.manifest
                            ? Json::parse(request.manifest->view(), request.manifest_name)
                            : plain_linux_manifest(request);
  if (manifest["guest_arch"].text() != guest_arch(request.arch) ||
      manifest["guest_configs"].items().empty()) {
    fail(
        "{} is not an igvmfilegen manifest for {}\n  it needs `guest_arch` \"{}\" and a list of "
        "`guest_configs`",
        request.manifest_name, to_string(request.arch), guest_arch(request.arch));
  }

  // An empty path is a resource that is needed but not known.
  std::map<std::string, fs::path> resources;
  for (const Json& config : manifest["guest_configs"].items()) {
    const Json image = config["image"];
    const Strings kinds = image.is_object() ? image.keys() : Strings();
    if (has(kinds, "linux"))
      resources.insert({{"linux_kernel", request.kernel}, {"linux_initrd", request.initrd}});
    if (has(kinds, "uefi")) resources["uefi"];
    if (!has(kinds, "openhcl")) continue;
    resources.insert({{"underhill_kernel", request.kernel},
                      {"underhill_initrd", request.initrd},
                      {"openhcl_boot", ""}});
    if (image["openhcl"]["uefi"].flag()) resources["uefi"];
    if (!image["openhcl"]["linux"].is_null())
      resources.insert({{"linux_kernel", ""}, {"linux_initrd", ""}});
    warn_if_closed_to_perf(config, request);
  }
  for (const auto& [name, path] : request.resources) resources[name] = path;

  Json paths = Json::object();
  for (const auto& [name, path] : resources) {
    if (!path.empty()) {
      paths.set(name, fs::absolute(path).lexically_normal().native());
    } else if (request.manifest) {
      warn("igvmfilegen will need the resource {0}\n  set it with `--resource {0}=PATH`", name);
    }
  }
  return IgvmInputs{manifest.dump(), Json::object({{"resources", paths}}).dump()};
}

}  // namespace pack
