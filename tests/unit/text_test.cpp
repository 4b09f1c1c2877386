#include "base/text.h"

#include <gtest/gtest.h>

#include "base/source_text.h"

namespace unpin {
namespace {

TEST(Printable, EscapesWhatCouldSteerATerminalOrBreakAFormat) {
  EXPECT_EQ(printable("a\x1b[31m\n\x7f"), R"(a\x1b[31m\x0a\x7f)");
  EXPECT_EQ(printable(std::string("\0\xff\xc0\x80\xe2\x82", 6)), R"(\x00\xff\xc0\x80\xe2\x82)");
  EXPECT_EQ(printable("\xc2\x9b \xed\xa0\x80 \xef\xbf\xbf"), R"(\x9b \ud800 \uffff)");
}

TEST(Printable, KeepsOrdinaryTextInAnyScript) {
  const std::string text = R"(größe "模型" \ <b>&amp; 🙂)";
  EXPECT_EQ(printable(text), text);
}

TEST(Utf8, EncodesEveryLength) {
  std::string text;
  for (const char32_t code_point : {U'a', U'ß', U'模', U'🙂'}) append_utf8(text, code_point);
  EXPECT_EQ(text, "aß模🙂");
}

TEST(Shorten, CountsCharactersAndKeepsBothEnds) {
  EXPECT_EQ(shorten("äöüßé", 5), "äöüßé");
  EXPECT_EQ(shorten("äöüßéx", 5), "äö…éx");
}

TEST(Sizes, ArePrintedInBinaryUnits) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1048575), "1.0 MiB");
  EXPECT_EQ(format_bytes(UINT64_MAX), "16.0 EiB");
  EXPECT_EQ(format_count(1234567), "1,234,567");
}

TEST(Sizes, AreReadAsPeopleTypeThem) {
  for (const char* text : {"64M", "64MB", "64 MiB", "64m", "67108864", "0.0625G"}) {
    EXPECT_EQ(parse_bytes(text), 67108864) << text;
  }
  for (const char* text : {"", "M", "-1", "64X", "64MiBs", "nan", "inf", "1e30"})
    EXPECT_FALSE(parse_bytes(text)) << text;
}

TEST(Numbers, AreWholeDecimalOrHexadecimal) {
  EXPECT_EQ(parse_number("4096"), 4096);
  EXPECT_EQ(parse_number("0x1F"), 31);
  for (const char* text : {"", "0x", "-1", "12a", "1.5", "99999999999999999999"})
    EXPECT_FALSE(parse_number(text)) << text;
}

TEST(PythonSource, IsDecodedAsItsCodingLineSays) {
  for (const std::string line : {"# -*- coding: latin-1 -*-\n", "#!/bin/python\n#coding=cp1252\n",
                                 "\n# vim: set fileencoding=iso_8859_15 :\n"})
    EXPECT_EQ(decode_python_source(line + "l\xe4nge\n"), line + "länge\n");
  for (const std::string line : {"# coding: unheard-of\n", "# coding: ascii\n", "# coding:",
                                 "pass\n# coding: latin-1\n", "\n\n# coding: latin-1\n"})
    EXPECT_EQ(decode_python_source(line + " länge"), line + " länge");
}

TEST(PythonSource, HasTheLinesThatTheInterpreterCounts) {
  EXPECT_EQ(decode_python_source("\xef\xbb\xbfone\r\ntwo\rthree\n"), "one\ntwo\nthree\n");
}

}  // namespace
}  // namespace unpin
