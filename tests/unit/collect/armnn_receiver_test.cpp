#include "collect/armnn/armnn_receiver.hpp"

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "armnn_stream.hpp"

namespace memtally::collect {
namespace {

/// The socket's name is fixed, so each test runs itself again in a network namespace of its own.
class ArmnnReceiverTest : public testing::Test {
 protected:
  /// True in the new process. The first one only reports how that went.
  static bool in_private_network(const std::string& unshare = "unshare -rn") {
    if (std::getenv("MEMTALLY_TEST_IN_PRIVATE_NETWORK")) return true;
    [&] {
      if (std::system((unshare + " true").c_str()) != 0)
        GTEST_SKIP() << "`" << unshare << "` is not allowed here";
      const std::string command = "MEMTALLY_TEST_IN_PRIVATE_NETWORK=1 " + unshare + " '" +
                                  std::filesystem::read_symlink("/proc/self/exe").string() +
                                  "' --gtest_filter=ArmnnReceiverTest." +
                                  testing::UnitTest::GetInstance()->current_test_info()->name();
      EXPECT_EQ(std::system(command.c_str()), 0);
    }();
    return false;
  }

  struct Client {
    explicit Client(const std::string& bytes) {
      const sockaddr_un address{.sun_family = AF_UNIX, .sun_path = "\0gatord_namespace"};
      EXPECT_EQ(connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
      write(bytes);
    }
    ~Client() { close(socket); }
    void write(const std::string& bytes) const { send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL); }
    /// Fewer bytes if the receiver hangs up.
    std::string read(size_t count) const {
      std::string bytes(count, '\0');
      bytes.resize(std::max<ssize_t>(recv(socket, bytes.data(), count, MSG_WAITALL), 0));
      return bytes;
    }
    const int socket = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  };

  static capture::Process filled(const ArmnnReceiver& receiver,
                                 capture::Process process = {.pid = getpid()}) {
    receiver.fill(process);
    return process;
  }

  const ArmnnStream stream{};
};

TEST_F(ArmnnReceiverTest, AnswersAClientAndReadsWhatIsLeftWhenItStops) {
  if (!in_private_network()) return;
  ArmnnReceiver receiver({});
  const Client client(stream.metadata());
  EXPECT_EQ(client.read(8), stream.packet(0x00010000, ""));
  client.write(stream.directory());
  EXPECT_EQ(client.read(18), stream.selection({1, 2, 4}));
  for (int i = 1; i <= 1000; ++i) {
    client.write(stream.sample(i, {{4, 1}}));
    if (i % 100 == 0) filled(receiver);
  }
  const Client not_yet_accepted(stream.session());
  receiver.stop();

  const capture::Process process = filled(receiver);
  EXPECT_EQ(process.counters.at(0).value, 1025);
  EXPECT_TRUE(process.warnings.empty());
  // Neither the pid that the client claims, nor another image of its own pid.
  EXPECT_TRUE(filled(receiver, {.pid = 77}).counters.empty());
  EXPECT_TRUE(
      filled(receiver, {.pid = getpid(), .end_ns = 1, .ending = capture::Ending::replaced}).counters.empty());
  EXPECT_TRUE(filled(receiver, {.pid = getpid(), .start_ns = UINT64_MAX}).counters.empty());
}

TEST_F(ArmnnReceiverTest, AMalformedStreamEndsOnlyItsOwnConnection) {
  if (!in_private_network()) return;
  ArmnnReceiver receiver({});
  const Client silent(""), good(stream.session()), bad(stream.session() + stream.packet(0x0C000000, "short"));
  EXPECT_LT(bad.read(1000).size(), 1000);
  good.write(stream.sample(1300, {{4, 1}}));
  receiver.stop();
  const capture::Process process = filled(receiver);
  EXPECT_EQ(process.counters.at(0).value, 51);
  ASSERT_EQ(process.warnings.size(), 1);
  EXPECT_TRUE(process.warnings[0].starts_with("1 of Arm NN's connections ended early"));
}

TEST_F(ArmnnReceiverTest, SaysWhenTheSocketIsTakenAndWhenNobodyCame) {
  if (!in_private_network()) return;
  ArmnnReceiver first({});
  EXPECT_THROW(ArmnnReceiver({}).stop(), std::runtime_error);
  first.stop();
  EXPECT_TRUE(filled(first).warnings.at(0).starts_with("No Arm NN runtime connected"));
  EXPECT_NO_THROW(ArmnnReceiver({}).stop());
}

TEST_F(ArmnnReceiverTest, RefusesAnotherUser) {
  // A second uid takes real root: `unshare -r` maps only one.
  if (!in_private_network("unshare -n")) return;
  ArmnnReceiver receiver({});
  const pid_t child = fork();
  if (child == 0) _exit(setuid(65534) == 0 && Client(stream.session()).read(8).empty() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  receiver.stop();
  const capture::Process process = filled(receiver, {.pid = child});
  EXPECT_TRUE(process.counters.empty());
  EXPECT_NE(process.warnings.at(0).find("another user"), std::string::npos);
}

}  // namespace
}  // namespace memtally::collect
