#include "formats/archive/tarball.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "formats/archive/decoder.h"
#include "formats/archive/extract.h"
#include "formats/archive/file_kind.h"
#include "formats/archive/newc.h"
#include "formats/archive/writer.h"
#include "formats/image/layering.h"
#include "support/diagnostics.h"

namespace pack::inline formats {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// In the oldest format, which has no magic number.
std::string tar_member(const std::string& name, char type, const std::string& data = "",
                       const std::string& link = "") {
  std::string header(512, '\0');
  const auto put = [&](size_t at, const std::string& text) {
    header.replace(at, text.size(), text);
  };
  put(0, name);
  put(100, "0000644");
  put(124, fmt::format("{:011o}", data.size()));
  put(148, "        "s + type + link);
  put(148, fmt::format("{:06o}", sum_of_bytes(header)) + '\0');
  return header + data + std::string(align_up(data.size(), 512) - data.size(), '\0');
}

Bytes deb_of(const std::vector<std::pair<std::string, std::string>>& parts) {
  std::string deb = "!<arch>\n";
  for (const auto& [name, data] : parts) {
    deb +=
        fmt::format("{:16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n{}", name, 0, 0, 0, 644, data.size(), data);
    deb.resize(align_up(deb.size(), 2), '\n');
  }
  return Bytes(deb);
}

Tree tree_of_every_kind() {
  Tree tree;
  Entry program = Entry::file(Bytes("code"), 04755);
  program.uid = 1000;
  program.link_group = new_link_group();
  lay(tree, ImagePath("/bin/a"), program);
  lay(tree, ImagePath("/bin/b"), program);
  lay(tree, ImagePath("/bin/" + std::string(200, 'l')), Entry::symlink("a"));
  Entry pipe;
  pipe.type = EntryType::fifo;
  lay(tree, ImagePath("/run/pipe"), pipe);
  lay(tree, ImagePath("/run"), Entry::dir(0500));
  return tree;
}

TEST(Tarball, ReadsBackWhatWasWrittenButForSockets) {
  Tree tree = tree_of_every_kind();
  lay(tree, ImagePath("/dev/null"), parse_device("c", "1", "3"));
  Entry granted = Entry::file(Bytes("ping"));
  granted.extended_attributes = ExtendedAttributes{{"security.capability", "\1\0\xff"s}};
  lay(tree, ImagePath("/ping"), granted);
  Entry socket;
  socket.type = EntryType::socket;
  lay(tree, ImagePath("/socket"), socket);

  const test::CapturedLog log;
  std::string packed;
  write_tarball(tree, {Codec::zstd}, 0, [&](std::string_view data) { packed += data; });
  EXPECT_THAT(log.messages("left-out"), ElementsAre(HasSubstr("/socket")));
  tree.erase(ImagePath("/socket"));

  ASSERT_TRUE(is_archive(Bytes(packed)));
  const Tree found = read_archive(unwrap_archive(Bytes(packed), "t"), "t");
  ASSERT_EQ(found.size(), tree.size());
  for (const auto& [path, entry] : tree) {
    EXPECT_THAT(differences(entry, found.load(path)), IsEmpty()) << path.str();
  }
  EXPECT_EQ(found.follow("/ping")->extended_attributes, granted.extended_attributes);
  EXPECT_EQ(found.file_bytes(), 8U);
}

TEST(Tarball, RefusesWhatIsDamagedOrLeadsOutside) {
  const std::string file = tar_member("f", '0', std::string(600, 'x'));
  for (const auto& [archive, words] :
       {std::pair(tar_member("a/../../x", '0'), "the member `a/../../x` has `..` in its name"),
        {file + tar_member("l", '1', "", "gone"), "a hard link to gone, which it does not hold"},
        {file.substr(0, 700), "t is damaged: "}}) {
    const Bytes bytes(archive);
    const Diagnostic found = test::thrown_by([&] { read_archive(bytes, "t"); });
    EXPECT_EQ(found.id, "damaged-archive");
    EXPECT_THAT(found.cause, HasSubstr(words));
  }
}

TEST(Tarball, SaysWhatElseAFileIs) {
  const auto said = [](const std::string& data) {
    return test::thrown_by([&] { unwrap_archive(Bytes(data), "f"); }).message();
  };
  EXPECT_EQ(said(compress({Codec::gzip}, "070701")),
            "f is no directory, tarball, package or image: it looks like a cpio archive\n"
            "  for a single file, use `file:`");
  EXPECT_THAT(said("hello\n"), HasSubstr("it looks like text\n  for a single file"));
  EXPECT_EQ(said(std::string(10240, '\0')), "");
}

TEST(Tarball, ALoneFolderIsAWrappingUnlessItIsContents) {
  const Tree tree = read_archive(Bytes(tar_member("./usr/f", '0', "x")), "t");
  EXPECT_EQ(top_of(tree, {"boot"}).str(), "/usr");
  EXPECT_EQ(top_of(tree, {"usr"}).str(), "/");
}

TEST(DebianPackage, HasDataAndControlFields) {
  const std::string control = "Package: a\nDescription: b: c\n more: d\n\nPackage: next\n";
  const Bytes deb =
      deb_of({{"debian-binary", "2.0\n"},
              {"control.tar.gz", compress({Codec::gzip}, tar_member("./control", '0', control))},
              {"data.tar.xz", compress({Codec::xz}, tar_member("./usr/f", '0', "data"))}});
  EXPECT_EQ(read_archive(unwrap_archive(deb, "p"), "p").read("/usr/f")->view(), "data");
  EXPECT_EQ(read_deb_control(deb, "p"), (ControlFields{{"Package", "a"}, {"Description", "b: c"}}));
  EXPECT_EQ(test::thrown_by([] {
              unwrap_archive(deb_of({{"debian-binary", "2.0\n"}}), "p");
            }).cause,
            "p is damaged: it has no data.tar");
}

TEST(FileKind, GoesByTheFirstBytes) {
  for (const auto& [data, description] : {std::pair(""s, "an empty file"),
                                          {tar_member("f", '0'), "a tar archive"},
                                          {"PK\3\4"s, "a zip archive"},
                                          {std::string(0x202, 'M') + "HdrS", "an x86 kernel image"},
                                          {"070707"s, "an odc cpio archive, not newc"},
                                          {std::string(600, '\0'), "zero bytes"},
                                          {std::string(255, 'a') + "\xC3\xA9", "text"},
                                          {"a\xC3"s, "unknown data"}}) {
    EXPECT_EQ(describe_contents(data), description);
  }
}

TEST(Decoding, JoinsStreamsAndNamesDamage) {
  const std::string text = "some text, and some more text";
  for (const Codec codec : {Codec::gzip, Codec::zstd, Codec::xz, Codec::lz4}) {
    const std::string stream = compress({codec, 1}, text);
    EXPECT_EQ(decompress_if_needed(Bytes(stream + stream), "f").view(), text + text);
    const Diagnostic found = test::thrown_by(
        [&] { decompress_if_needed(Bytes(stream.substr(0, stream.size() - 2)), "f"); });
    EXPECT_EQ(found.id, "damaged-stream");
    EXPECT_THAT(found.cause, HasSubstr("f: the " + to_string(codec) + " stream is cut short"));
  }
  std::string flipped = compress({Codec::gzip}, text);
  flipped[flipped.size() - 6] ^= 1;
  EXPECT_EQ(test::thrown_by([&] { decompress_if_needed(Bytes(flipped), "f"); }).cause,
            "f: the gzip stream fails its checksum");
}

TEST(Decoding, ReadsWhatPackDoesNotWrite) {
  // "a", from bzip2, `xz --format=lzma` and `lz4 --no-frame-crc`.
  for (const std::string& stream :
       {"\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x19\x93\x9b\x6b\x00\x00\x00\x01\x00\x20"
        "\x00\x20\x00\x21\x18\x46\x82\xee\x48\xa7\x0a\x12\x03\x32\x73\x6d\x60"s,
        "\x5d\x00\x00\x04\x00\xff\xff\xff\xff\xff\xff\xff\xff\x00\x30\xc1\xfb\xff\xff\xff"
        "\xe0\x00\x00\x00"s,
        "\x04\x22\x4d\x18\x60\x40\x82\x01\0\0\x80\x61\0\0\0\0"s}) {
    EXPECT_EQ(decompress_if_needed(Bytes(stream), "f").view(), "a");
  }
  EXPECT_EQ(test::thrown_by([] { decompress_if_needed(Bytes("\x89LZO"), "f"); }).cure,
            "unpack it first: `lzop -d`");
}

TEST(CompressionSetting, IsANameWithAnOptionalLevel) {
  EXPECT_EQ(Compression::parse("zstd:3").with_level(true).str(), "zstd:3");
  EXPECT_EQ(Compression::parse("xz").with_level(true).str(), "xz:9");
  EXPECT_EQ(Compression::parse("none").with_level(false).str(), "none");
  for (const auto& [text, words] : {std::pair("gzip:13", "gzip takes 1 to 12"),
                                    {"none:1", "takes no level"},
                                    {"zstf", "did you mean `zstd`"},
                                    {"lzop", "unknown compression"}}) {
    const std::string_view given = text;
    EXPECT_THAT(test::thrown_by([&] { Compression::parse(given); }).message(), HasSubstr(words));
  }
}

TEST(Extract, MakesEveryKindOfEntryAndCanRunAgain) {
  const TempDir scratch;
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(extract_tree(tree_of_every_kind(), scratch / "root", 1234), IsEmpty());
  }
  struct stat status {};
  ASSERT_EQ(lstat((scratch / "root/bin/b").c_str(), &status), 0);
  EXPECT_EQ(status.st_nlink, 2U);
  EXPECT_EQ(status.st_mtime, 1234);
  // The setuid bit comes only with the owner that it was meant for.
  EXPECT_EQ(status.st_mode & 07777, geteuid() == 0 && status.st_uid == 1000 ? 04755U : 0755U);
  EXPECT_EQ(read_file(scratch / "root/bin" / std::string(200, 'l')).view(), "code");
  EXPECT_TRUE(fs::is_fifo(scratch / "root/run/pipe"));
  EXPECT_EQ(fs::status(scratch / "root/run").permissions(), static_cast<fs::perms>(0500));
}

TEST(Extract, ReplacesASymlinkThatIsThereInsteadOfFollowingIt) {
  const TempDir scratch;
  write_file(scratch / "outside/file", "mine");
  make_symlink(scratch / "root/dir", "../outside");
  make_symlink(scratch / "root/file", "../outside/file");
  Tree tree;
  lay(tree, ImagePath("/dir/file"), Entry::file(Bytes("new")));
  lay(tree, ImagePath("/file"), Entry::file(Bytes("new")));
  extract_tree(tree, scratch / "root", 0);
  EXPECT_EQ(read_file(scratch / "outside/file").view(), "mine");
  EXPECT_EQ(read_file(scratch / "root/dir/file").view(), "new");
  EXPECT_EQ(read_file(scratch / "root/file").view(), "new");
}

TEST(Extract, KeepsAFolderWithContentsThatIsInTheWay) {
  const TempDir scratch;
  write_file(scratch / "name/mine", "");
  Tree tree;
  lay(tree, ImagePath("/name"), Entry::file({}));
  EXPECT_EQ(test::thrown_by([&] { extract_tree(tree, scratch.path(), 0); }).id, "io-error");
  EXPECT_TRUE(is_file(scratch / "name/mine"));
}

}  // namespace
}  // namespace pack::inline formats
