#include "build/build.h"

#include <algorithm>

#include "archive/extract.h"
#include "archive/piece_cache.h"
#include "archive/writer.h"
#include "base/cache_space.h"
#include "base/hashed_file.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/stamps.h"
#include "build/demands.h"
#include "build/depfile.h"
#include "build/output_directory.h"
#include "build/sbom.h"

namespace pack {
namespace {

constexpr const char* kSbomName = "sbom.spdx.json";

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
    if (!options_.dry_run) hash_while_reading();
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

    OutputDirectory output(options_.output);
    hash_inputs();
    const auto write_and_check_image = [&] {
      write_image(output.draft() / record_.image_file);
      if (igvm_) igvm_->fit_memory(record_.image_size);
      check(options_.format == OutputFormat::dir ? std::nullopt
                                                 : std::optional(record_.image_size));
    };
    const auto write_bundle = [&] {
      output.write_folder(kBundleName, result_.resolved.bundle.files(),
                          stamps_ ? &*stamps_ : nullptr);
    };
    parallel_for(2, [&](size_t i) { i == 0 ? write_and_check_image() : write_bundle(); });
    if (result_.ok()) {
      write_companions(output.draft());
      write_records(output);
    }
    inputs_.require_unchanged();
    if (pieces_) pieces_->commit();
    if (!result_.ok()) return std::move(result_);
    if (stamps_) stamps_->save();
    if (!options_.depfile.empty()) write_depfile();
    save_lock();
    output.publish();
    return std::move(result_);
  }

 private:
  const Tree& tree() const { return result_.resolved.tree; }
  const Kernel* kernel() const {
    return result_.resolved.kernel ? &*result_.resolved.kernel : nullptr;
  }

  void hide_own_outputs() {
    SourceContext& context = session_.context();
    for (const fs::path& path : {options_.output, options_.depfile, context.lock.path()}) {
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
    record_.init = manifest_.init ? manifest_.init->text : "/init";
    record_.required_capabilities = required_capabilities(manifest_);
    record_.limits = manifest_.limits;
    record_.allowed_failures = allowed_failures(manifest_);
    record_.format = Strings{"cpio", "tar", "dir"}.at(static_cast<size_t>(options_.format));
    record_.image_file =
        Strings{"initrd.cpio", "rootfs.tar", "rootfs"}.at(static_cast<size_t>(options_.format)) +
        extension(compression_.codec);
  }

  void open_cache() {
    if (options_.fetch.no_cache) return;
    // A mistyped cap is reported now, and not once the work is done.
    cache_cap();
    pieces_.emplace(Cache::default_root(), hashes_);
    stamps_.emplace(Cache::default_root(), fs::absolute(options_.output), hashes_);
  }

  void hash_while_reading() {
    inputs_.on_read([this](const fs::path& path, const struct stat& status, const Bytes& data) {
      stamps_ ? stamps_->hash_input(path, status, data) : hashes_.add(data);
    });
  }

  void hash_inputs() {
    for (const auto& [path, entry] : tree()) hashes_.add(entry.data);
    for (const auto& [name, data] : inputs_.files()) hashes_.add(data);
    hashes_.compute();
  }

  void write_image(const fs::path& path) {
    if (options_.format == OutputFormat::dir) {
      const Strings skipped = extract_tree(tree(), path, time_);
      if (!skipped.empty()) {
        warn("only root can make these, so they are left out: {}\n  --format tar keeps them",
             join_some(skipped, 5));
      }
      return;
    }
    image_.emplace(path, options_.output / record_.image_file);
    const Sink sink = [&](std::string_view data) { image_->append(data); };
    (options_.format == OutputFormat::cpio ? write_initrd : write_tarball)(
        tree(), compression_, time_, sink, pieces_ ? &*pieces_ : nullptr);
    record_.image_size = image_->finish();
  }

  void check(std::optional<uint64_t> image_size) {
    Subject subject = subject_for(manifest_, result_.resolved, compression_.codec);
    subject.image_size = image_size;
    subject.is_initrd = options_.format == OutputFormat::cpio;
    if (igvm_) subject.igvm_guests = igvm_->guests();
    result_.checks = run_checks(subject);
  }

  void write_companions(const fs::path& draft) {
    if (const Kernel* known = kernel()) {
      record_.has_kernel = known->image.has_value();
      record_.has_kernel_config = known->config.has_value();
      if (known->image) write_file(draft / kKernelName, known->image->file);
      if (known->config) write_file(draft / kKernelConfigName, known->config->text());
    }

    if (igvm_) igvm_->write(draft, options_.output, record_.image_file);
  }

  void write_records(const OutputDirectory& output) {
    // The IGVM output may have read more.
    hash_inputs();
    Strings outputs = output.written();
    for (const char* name : {kRecordName, kSbomName}) {
      outputs.emplace(std::ranges::lower_bound(outputs, name), name);
    }
    const PendingHash image_hash = [&] { return image_ ? image_->sha256() : ""; };
    const auto record_text = [&] {
      return record_to_json(record_, manifest_, result_.resolved, inputs_, hashes_, image_hash,
                            outputs)
          .dump();
    };
    parallel_for(2, [&](size_t i) {
      write_file(output.draft() / (i == 0 ? kRecordName : kSbomName),
                 i == 0 ? record_text() : make_sbom(record_, inputs_, hashes_, image_hash, time_));
    });
  }

  void write_depfile() {
    const std::string target = options_.depfile_target.empty()
                                   ? (options_.output / record_.image_file).native()
                                   : options_.depfile_target;
    replace_file(options_.depfile,
                 make_depfile(target, inputs_.dependencies(session_.context().own_outputs)));
  }

  void save_lock() {
    try {
      session_.context().lock.save();
    } catch (const Error& error) {
      // A manifest may lie in a read-only checkout, and nobody asked for a lock file there.
      if (!options_.fetch.lock_file.empty()) throw;
      warn("the lock file was not written: {}\n  --lock-file puts it elsewhere", error.what());
    }
  }

  const Manifest& manifest_;
  const BuildOptions& options_;
  Compression compression_;
  int64_t time_ = source_date_epoch();
  Session session_;
  Inputs& inputs_;
  std::optional<IgvmOutput> igvm_;
  Hashes hashes_;
  std::optional<PieceCache> pieces_;
  std::optional<Stamps> stamps_;
  std::optional<HashedFile> image_;
  BuildResult result_;
  BuildRecord& record_ = result_.record;
};

}  // namespace

BuildResult build(const Manifest& manifest, const BuildOptions& options) {
  return Builder(manifest, options).build();
}

}  // namespace pack
