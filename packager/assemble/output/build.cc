#include "assemble/output/build.h"

#include <fcntl.h>

#include <algorithm>

#include "assemble/output/demands.h"
#include "assemble/output/depfile.h"
#include "assemble/output/sbom.h"
#include "base/cache_space.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/output.h"
#include "base/parallel.h"
#include "formats/archive/extract.h"
#include "formats/archive/piece_cache.h"
#include "formats/archive/writer.h"
#include "symbols/bundle/replaced.h"

namespace pack::assemble {
namespace {

class Builder {
 public:
  Builder(const Manifest& manifest, const BuildOptions& options)
      : manifest_(manifest),
        options_(options),
        compression_(options.format == OutputFormat::dir
                         ? Compression{Codec::none}
                         : manifest.compression.with_level(has(manifest.features, "release"))),
        session_(manifest, options.fetch),
        inputs_(session_.context().inputs) {}

  BuildResult build() && {
    hide_own_outputs();
    describe_build();
    open_cache();
    result_.resolved = resolve(manifest_, session_.sources());
    if (options_.format == OutputFormat::cpio) {
      igvm_ = IgvmOutput::prepare(manifest_, options_.igvm, result_.resolved, session_.sources());
      for (const auto& [path, entry] : tree()) require_fit_for_newc(path, entry);
    }
    if (options_.dry_run) {
      // What does not fit even without the image is known already.
      if (igvm_ && manifest_.igvm.memory == IgvmMemory::fixed) igvm_->fit_memory(0);
      check(std::nullopt);
      return std::move(result_);
    }

    Output(options_.output, inputs_.paths())
        .write({.marker = verify::kRecordName,
                .own_paths = [&] { return previous_outputs(options_.output); },
                .fill = std::bind_front(&Builder::write_outputs, this),
                .exact_folder = options_.format == OutputFormat::dir ? record_.image_file : "",
                .claims_its_names = has_lost_its_record(options_.output)});
    return std::move(result_);
  }

 private:
  const Tree& tree() const { return result_.resolved.tree; }

  void hide_own_outputs() {
    fetch::SourceContext& context = session_.context();
    for (const fs::path& path :
         {options_.output, fs::path(options_.depfile), context.lock.path()}) {
      if (path.empty()) continue;
      const fs::path canonical = (fs::weakly_canonical(fs::absolute(path)) / "").parent_path();
      context.own_outputs.push_back(canonical);
      context.own_outputs.push_back(draft_beside(canonical));
    }
  }

  void describe_build() {
    record_.name = manifest_.name;
    record_.arch = manifest_.arch;
    record_.features = manifest_.features;
    record_.compression = compression_.str();
    record_.init = manifest_.init_path();
    record_.required_capabilities = required_capabilities(manifest_);
    record_.limits = manifest_.limits;
    record_.allowed_failures = allowed_failures(manifest_);
    record_.format = kFormatNames.at(static_cast<size_t>(options_.format));
    record_.image_file =
        Strings{"initrd.cpio", "rootfs.tar", "rootfs"}.at(static_cast<size_t>(options_.format)) +
        extension(compression_.codec);
  }

  void open_cache() {
    if (options_.fetch.no_cache) return;
    // A mistyped cap is reported now, and not once the work is done.
    cache_cap();
    pieces_.emplace(Cache::default_root());
  }

  // Returns whether the checks passed.
  bool write_outputs(const fs::path& draft, const Output::AddFolder& add_folder) {
    std::set<std::string> outputs;
    Bytes bundle_list;
    // Each of the two fills the gaps where the other has work for only one core.
    parallel_for(2, [&](size_t i) {
      if (i == 0) return write_and_check_image(draft / record_.image_file);
      const FileList files = result_.resolved.bundle.files();
      bundle_list = files[0].data;
      outputs = add_folder(verify::kBundleName, files);
    });
    if (result_.ok()) {
      write_companions(draft);
      write_records(draft, std::move(outputs));
    }
    inputs_.require_unchanged();
    if (pieces_) pieces_->commit();
    if (!result_.ok()) return false;
    if (!options_.depfile.empty()) write_depfile();
    save_lock();
    if (!options_.fetch.no_cache) {
      symbols::keep_replaced(options_.output / verify::kBundleName, result_.resolved.bundle,
                             bundle_list, session_.context().cache);
    }
    return true;
  }

  void write_and_check_image(const fs::path& path) {
    // The piece cache and the records then find each hash with its bytes.
    std::vector<Bytes> files;
    for (const auto& [name, entry] : tree()) files.push_back(entry.data);
    for (const auto& [name, data] : inputs_.files()) files.push_back(data);
    parallel_for(files.size(), [&](size_t i) { sha256(files[i]); });
    write_image(path);
    if (igvm_) igvm_->fit_memory(record_.image_size);
    check(options_.format == OutputFormat::dir ? std::nullopt : std::optional(record_.image_size));
  }

  void write_image(const fs::path& path) {
    if (options_.format == OutputFormat::dir) {
      const Strings skipped = extract_tree(tree(), path, time_);
      if (!skipped.empty()) {
        warn("left-out",
             "only root can make these, so they are left out: {}\n  --format tar keeps them",
             join_some(skipped, 5));
      }
      return;
    }
    const Fd file = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
    const std::string shown = options_.output / record_.image_file;
    Sha256 hash;
    const Sink sink = [&](std::string_view data) {
      write_all(file.get(), data, shown);
      hash.add(data);
      record_.image_size += data.size();
    };
    (options_.format == OutputFormat::cpio ? write_initrd : write_tarball)(
        tree(), compression_, time_, sink, pieces_ ? &*pieces_ : nullptr);
    record_.image_sha256 = hash.finish();
  }

  void check(std::optional<uint64_t> image_size) {
    verify::Subject subject = subject_for(manifest_, result_.resolved, compression_.codec);
    subject.image_size = image_size;
    subject.is_initrd = options_.format == OutputFormat::cpio;
    if (options_.without_perf) subject.perf = verify::PerfExpectation::absent;
    if (igvm_) subject.igvm_guests = igvm_->guests();
    result_.checks = verify::run_checks(subject);
  }

  void write_companions(const fs::path& draft) {
    if (const std::optional<Kernel>& known = result_.resolved.kernel) {
      record_.has_kernel = known->image.has_value();
      record_.has_kernel_config = known->config.has_value();
      if (known->image) write_file(draft / verify::kKernelName, known->image->file);
      if (known->config) write_file(draft / verify::kKernelConfigName, known->config->text());
    }

    if (igvm_) igvm_->write(draft, options_.output, record_.image_file);
  }

  void write_records(const fs::path& draft, std::set<std::string> outputs) const {
    outputs.insert({verify::kRecordName, kSbomName});
    for (const std::string& top : list_directory(draft)) {
      if (!outputs.contains(top))
        std::ranges::move(paths_at(draft, top), inserter(outputs, outputs.end()));
    }
    const Strings listed(outputs.begin(), outputs.end());
    parallel_for(2, [&](size_t i) {
      if (i == 0) return write_file(draft / kSbomName, make_sbom(record_, inputs_, time_));
      write_file(draft / verify::kRecordName,
                 record_to_json(record_, manifest_, result_.resolved, inputs_, listed).dump());
    });
  }

  void write_depfile() {
    const std::string target = options_.depfile_target.empty()
                                   ? (options_.output / record_.image_file).native()
                                   : options_.depfile_target;
    const auto is_rule = [](const Bytes& old) { return old.view().ends_with(":\n"); };
    Output(options_.depfile, inputs_.paths())
        .only_over("depfile", is_rule)
        .write(make_depfile(target, inputs_.dependencies(session_.context().own_outputs)));
  }

  void save_lock() {
    try {
      session_.context().lock.save(options_.output);
    } catch (const Error& error) {
      // A manifest may lie in a read-only checkout, and nobody asked for a lock file there.
      if (!options_.fetch.lock_file.empty()) throw;
      warn("lock-not-written", "the lock file was not written: {}\n  --lock-file puts it elsewhere",
           error.what());
    }
  }

  const Manifest& manifest_;
  const BuildOptions& options_;
  Compression compression_;
  int64_t time_ = source_date_epoch();
  Session session_;
  fetch::Inputs& inputs_;
  std::optional<IgvmOutput> igvm_;
  std::optional<PieceCache> pieces_;
  BuildResult result_;
  verify::BuildRecord& record_ = result_.record;
};

}  // namespace

BuildResult build(const Manifest& manifest, const BuildOptions& options) {
  return Builder(manifest, options).build();
}

}  // namespace pack::assemble
