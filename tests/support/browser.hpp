#pragma once

#include "tests/support/support.hpp"

/// Opens the page in Chromium, lets `script` use it, and returns what that passed to tell(), one line for each call.
inline std::string browse(const std::filesystem::path& file, const std::string& script) {
  const std::string page = file.string();
  std::ofstream(page, std::ios::app) << R"(<script>
    const tell = (text) => console.log(`told: ${text}`.replaceAll("\n", " "));
    const click = (element) => element.dispatchEvent(new MouseEvent("click"));)"
                                     << script << "</script>";
  const Output output = run_command(
      "chromium --headless --no-sandbox --disable-gpu --disable-background-networking --enable-logging=stderr "
      "--window-size=1400,900 --user-data-dir=" +
      page + ".d --dump-dom " + page + " 2>&1 >/dev/null | grep CONSOLE; rm -rf " + page + ".d");
  CHECK_THAT(output.text, !says("Uncaught") && !says("Content Security Policy"));
  return output.text;
}
