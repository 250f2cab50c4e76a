// What happens to the file that a save replaces.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/checkpoint.h"
#include "rillet/files.h"

namespace rillet::testing {
namespace {

namespace fs = std::filesystem;

TEST(WriteFile, ReplacesTheTargetOfALinkAndKeepsItsMode) {
  const TemporaryFolder folder;
  const std::string link = folder.path("link");
  fs::create_directory(folder.path("store"));
  fs::create_symlink("store/next", link);
  fs::create_symlink("file", folder.path("store/next"));
  write_file(link, "first");
  for (const fs::perms mode : {fs::perms(0600), fs::perms(0664)}) {
    fs::permissions(link, mode);
    write_file(link, "second");
    EXPECT_TRUE(fs::is_symlink(link));
    EXPECT_EQ(folder.read("store/file"), "second");
    EXPECT_EQ(fs::status(link).permissions(), mode);
  }
}

TEST(WriteFile, WritesIntoAPipe) {
  const TemporaryFolder folder;
  const std::string pipe = folder.path("pipe");
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const int reader = open(pipe.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  write_file(pipe, "text");
  std::string received(4, ' ');
  EXPECT_EQ(read(reader, received.data(), received.size()), 4);
  close(reader);
  EXPECT_EQ(received, "text");
  EXPECT_TRUE(fs::is_fifo(pipe));
}

TEST(WriteFile, TakesTheLongestNameAndSaysWhyItFails) {
  const TemporaryFolder folder;
  write_file(folder.path(std::string(255, 'x')), "text");
  EXPECT_EQ(folder.read(std::string(255, 'x')), "text");
  fs::create_symlink("circle", folder.path("circle"));
  EXPECT_FAILS(write_file(folder.path("circle"), ""), "symbolic links");
  EXPECT_FAILS(write_file(folder.path("absent/file"), ""), "No such file");
  EXPECT_FAILS(write_file(folder.path(""), ""), "Is a directory");
}

TEST(SaveCheckpoint, ReplacesTheTargetsOfLinksAndKeepsTheirModes) {
  const TemporaryFolder folder;
  const std::vector<std::string> suffixes = {".index", ".data-00000-of-00001"};
  save_checkpoint(folder.path("store/real"), {{"x", counting({2})}});
  for (const std::string& suffix : suffixes) {
    fs::permissions(folder.path("store/real" + suffix), fs::perms(0600));
    fs::create_symlink("store/real" + suffix, folder.path("link" + suffix));
  }
  save_checkpoint(folder.path("link"), {{"x", counting({3})}});
  EXPECT_TENSOR(Checkpoint(folder.path("store/real")).read("x"), "int32[3] [0 1 2]");
  for (const std::string& suffix : suffixes) {
    EXPECT_TRUE(fs::is_symlink(folder.path("link" + suffix)));
    EXPECT_EQ(fs::status(folder.path("link" + suffix)).permissions(), fs::perms(0600));
  }
}

}  // namespace
}  // namespace rillet::testing
