// Settings as people type them.
#include <cstdlib>

#include "fixture.h"
#include "snug/c_api.h"

namespace snug::model {

TEST(Sizes, AreReadInEverySpelling) {
  for (const char* text :
       {"2G", "2g", "2GB", "2Gi", "2GiB", "2 gib", " 2  Gb ", "'2G'", "\"2 GiB\"", "2.G", "2.0G",
        "2048M", "2097152k", "2147483648", "2147483648 bytes"}) {
    EXPECT_EQ(parse_size(text), 2 * kGiB) << text;
  }
  EXPECT_EQ(parse_size("1.5GB"), 1536 * kMiB);
  EXPECT_EQ(parse_size(".5T"), 512 * kGiB);
  EXPECT_EQ(parse_size("100B"), 100);
  EXPECT_EQ(parse_size("0"), 0);
}

TEST(Sizes, AreRefusedWithTheCause) {
  const std::string digits(400, '9');
  for (const auto& [text, cause] : {std::pair{"-1G", "negative"},
                                    {" -0.5 gib", "negative"},
                                    {"1025T", "out of range"},
                                    {"18446744073709551616", "out of range"},
                                    {"17179869184G", "out of range"},
                                    {digits.c_str(), "out of range"},
                                    {"16", "needs a unit, as in 16MiB or 16GiB"},
                                    {"0.8", "needs a unit"},
                                    {"", "not a size"},
                                    {"G", "not a size"},
                                    {"2X", "not a size"},
                                    {"2GiBs", "not a size"},
                                    {"1.2.3G", "not a size"},
                                    {"1e9", "not a size"},
                                    {"0x10G", "not a size"},
                                    {"inf", "not a size"},
                                    {"nan", "not a size"},
                                    {"80%", "not a size"}}) {
    const char* typed = text;
    EXPECT_TRUE(says(error_of<ConfigError>([&] { parse_size(typed); }), cause)) << text;
  }
}

TEST(Sizes, AreWrittenAsPyTorchDoes) {
  EXPECT_EQ(format_size(512), "512 bytes");
  EXPECT_EQ(format_size(kMiB), "1024.00 KiB");
  EXPECT_EQ(format_size(20 * kMiB), "20.00 MiB");
  EXPECT_EQ(format_size(1536 * kMiB), "1.50 GiB");
  EXPECT_EQ(format_size(SIZE_MAX), "17179869184.00 GiB");
}

TEST(Settings, SwitchOnAndOff) {
  for (const char* text : {"on", "ON", "1", "True", "yes", " 'on' ", "on,", "on,on", "fences:on"}) {
    EXPECT_TRUE(parse_options(text)) << text;
  }
  for (const char* text : {"", " ", "''", ",", "off", "0", "False", "No", "off,limit:2G"}) {
    EXPECT_FALSE(parse_options(text)) << text;
  }
}

TEST(Settings, AreReadInEverySpelling) {
  for (const char* text :
       {"limit:2G,fences:off", "LIMIT:2g,Fences:FALSE", " limit : 2 GiB , fences : 0 ",
        "limit=2G,fences=no", "\"limit:2G,fences:off\"", "'limit':'2G','fences':'off'",
        "limit:2G,fences:off,", ",limit:2G,,fences:off", "limit:2G;fences:off\n",
        "1,limit:2G,fences:off"}) {
    const Options options = parse_options(text).value();
    EXPECT_EQ(options.limit, 2 * kGiB) << text;
    EXPECT_FALSE(options.fences) << text;
    EXPECT_TRUE(options.stitching) << text;
  }
}

TEST(Settings, EachKeySetsItsField) {
  EXPECT_EQ(parse_options("headroom:0")->headroom, 0);
  EXPECT_EQ(parse_options("spill:1.5GB")->spill, 1536 * kMiB);
  EXPECT_EQ(parse_options("spill:off")->spill, 0);
  EXPECT_FALSE(parse_options("spill-learning:off")->spill_learning);
  EXPECT_FALSE(parse_options("stitching:off")->stitching);
  EXPECT_EQ(parse_options("segments:Plain")->segments, Segments::kPlain);
  EXPECT_EQ(parse_options("segments:virtual")->segments, Segments::kVirtual);
  EXPECT_EQ(parse_options("max_mappings:1000")->max_mappings, 1000);
}

TEST(Settings, AreRefusedWithTheCause) {
  const std::string endless(5000, ' ');
  for (const auto& [text, cause] :
       {std::pair{"limt:2G", "unknown option 'limt'; did you mean 'limit'?"},
        {"stiching:off", "did you mean 'stitching'?"},
        {"maxmappings:100", "did you mean 'max_mappings'?"},
        {"limit 2G", "did you mean 'limit'?"},
        {"expandable_segments:True", "go in PYTORCH_CUDA_ALLOC_CONF"},
        {"limit", "limit needs a value"},
        {"limit:", "limit needs a value"},
        {"limit:-2G", "limit: '-2g' is negative"},
        {"limit:99999999T", "out of range"},
        {"limit:0", "below the least"},
        {"limit:1,5GiB", "write numbers without one"},
        {"limit:2G,limit:3G", "given twice"},
        {"spill:on", "give it a budget"},
        {"fences:maybe", "neither on nor off"},
        {"segments:big", "not auto, virtual or plain"},
        {"max_mappings:-1", "not a whole number"},
        {"max_mappings:99999999999999999999", "not a whole number"},
        {"on,off", "both on and off"},
        {"\x1b[2J:1", "'?[2j'"},
        {endless.c_str(), "longer than"}}) {
    const char* typed = text;
    const std::string message = error_of<ConfigError>([&] { parse_options(typed); });
    EXPECT_TRUE(says(message, cause));
    EXPECT_TRUE(message.starts_with("SNUG_ALLOC_CONF: ")) << message;
  }
}

TEST(Settings, ComeFromTheEnvironment) {
  setenv("SNUG_ALLOC_CONF", "limit:2G", 1);
  EXPECT_EQ(options_from_environment()->limit, 2 * kGiB);
  unsetenv("SNUG_ALLOC_CONF");
  EXPECT_FALSE(options_from_environment());
}

TEST(Settings, ReachCallersInC) {
  char error[8];
  std::uint64_t bytes = 0;
  EXPECT_EQ(snug_parse_size("2G", &bytes, error, sizeof error), 0);
  EXPECT_EQ(bytes, 2 * kGiB);
  EXPECT_EQ(snug_check_options("on", error, sizeof error), 1);
  EXPECT_EQ(snug_check_options("off", error, sizeof error), 0);
  EXPECT_EQ(snug_check_options("limt:2G", error, sizeof error), -1);
  EXPECT_STREQ(error, "SNUG_AL");
  EXPECT_EQ(snug_parse_size("big", &bytes, nullptr, 0), -1);
}

}  // namespace snug::model
