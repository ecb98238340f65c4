#include "collect/loop/secrets.hpp"

#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

namespace memtally::collect {
namespace {

using Command = std::vector<std::string>;

Command masked(Command command, const char* variable = nullptr) {
  const char* const variables[] = {variable, nullptr};
  SecretMasker(variables).mask(command);
  return command;
}

/// The secrets are written between « and ».
void expect_masked(const Command& marked) {
  Command given;
  Command expected;
  for (std::string word : marked) {
    given.push_back(absl::StrReplaceAll(word, {{"«", ""}, {"»", ""}}));
    for (size_t begin = 0; (begin = word.find("«")) != word.npos;)
      word.replace(begin, word.find("»") + std::string("»").size() - begin, "***");
    expected.push_back(word);
  }
  EXPECT_EQ(masked(given), expected);
}

TEST(Secrets, OptionsAndVariablesAreMaskedByTheirNames) {
  expect_masked({"train", "--token=«a b»", "--password", "«-x y»", "--api-key", "«k»", "--lr", "3"});
  expect_masked({"env", "HF_TOKEN=«a»", "PGPASSWORD=«a b»", "AWS_SECRET_ACCESS_KEY=«a»", "DB_PASS=«a»", "x"});
  expect_masked({"java", "-Djavax.net.ssl.keyStorePassword=«a»", "--hub_token", "«a»", "+wandb.api_key=«a»"});
  expect_masked({"jupyter", "--ServerApp.token=«a»", "--clientSecret", "«a»", "--requirepass", "«a»"});
  expect_masked({"login", "«hf_" + std::string(34, 'x') + "»"});
}

TEST(Secrets, UrlsHeadersAndJsonAreMaskedInside) {
  expect_masked({"psql", "postgres://me:«p@ss»@db:5432/x", "--index-url=https://u:«p»@host/a@b"});
  expect_masked({"curl", "-H", "Authorization: «Bearer a»", "--header=X-Api-Key: «a»", "-u", "me:«a»"});
  expect_masked({"curl", "https://host/x?access_token=«a»&page=2", "host=db password=«a» user=me"});
  expect_masked({"x", R"({"user": "me", "password": «"a b"», "n": 1})"});
}

TEST(Secrets, AScriptKeepsWhatFollowsItsSecrets) {
  for (const char* script : {
           "HF_TOKEN=«a» python x.py --token «'a b'» --steps 3; y --password=«\"a \\\" b\"» && z",
           "export API_KEY=«a»; curl -H 'Authorization: «Basic a»' 'http://h/?token=«a»' -u me:«a» next",
           "x \"--password=«a b»\" --token \\\n  «a\\ b» | y",
           R"(ssh host "x --token «\"a b\"» --n 1")",
           "run(['x', '--token', «'a'», '--n'])",
       }) {
    expect_masked({"bash", "-lc", script});
  }
}

TEST(Secrets, OtherOptionsStay) {
  expect_masked({"serve",
                 "--max-tokens",
                 "512",
                 "--tokenizer",
                 "gpt2",
                 "--eos_token",
                 "</s>",
                 "--pad-token=0",
                 "--token-file",
                 "t.txt",
                 "--key",
                 "2",
                 "--sort-key=a",
                 "--forward-pass",
                 "1",
                 "--eos_token_id=2",
                 "--no-password",
                 "db",
                 "--token",
                 "--verbose",
                 "TOKENIZERS_PARALLELISM=false",
                 "PWD=/a",
                 "EOS_TOKEN=x",
                 "http://host:80/a@b",
                 "ssh://git@host:22/x",
                 "--user",
                 "1000:1000",
                 "-u",
                 "x.py",
                 "hf_Llama_checkpoint_converter.py",
                 "token",
                 "count"});
  expect_masked({"sh", "-c", "x --max-tokens 512 --eos_token '</s>' | grep password file"});
}

TEST(Secrets, ALongOneIsKnownAgainWithoutItsName) {
  EXPECT_EQ(masked({"login", "0123456789abcdef"}, "WANDB_API_KEY=0123456789abcdef"),
            (Command{"login", "***"}));
  EXPECT_EQ(masked({"psql", "postgres"}, "PGPASSWORD=postgres"), (Command{"psql", "postgres"}));
}

TEST(Secrets, AnyTextIsSafeToMask) {
  const Command pieces = {"--token", "token", "-u",  "-c", "=", ":", " ", "'",
                          "\"",      "\\",    "://", "@",  "a", ",", ""};
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): a failure must repeat.
  for (int round = 0; round < 20'000; ++round) {
    Command command(2);
    for (int piece = 0; piece < 8; ++piece) command[random() % 2] += pieces[random() % pieces.size()];
    ASSERT_EQ(masked(command).size(), 2);
  }
}

}  // namespace
}  // namespace memtally::collect
