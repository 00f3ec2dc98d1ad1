#include <regex>
#include <set>

#include "tests/extras/inspect/failures.hpp"
#include "tests/support/support.hpp"

namespace {

void start_afresh(std::size_t capacity) {
  memory::empty_cache(failures::kDevice);
  memory::set_capacity(failures::kDevice, capacity);
  memory::set_allocator_settings(failures::kDevice, "");
  failures::blamed_line.clear();
}

void check_verdict(const failures::Case& one) {
  start_afresh(one.capacity_mib * 1_MiB);
  const tare::OutOfMemoryError error = failure_of([&] { one.job(/*mended=*/false); });
  const std::string text = error.what();
  const std::string& diagnosis = error.explanation().diagnosis;
  const std::string headline = diagnosis.substr(0, diagnosis.find('\n'));
  INFO(text);
  CHECK(error.explanation().cause == one.cause);
  CHECK_THAT(headline, says(one.cure) && says(failures::blamed_line) && says("iB"));
  if (!one.never.empty()) CHECK_THAT(text, !says(one.never));
  CHECK_THAT(text, !says("grad_fn"));

  std::set<std::string> listed;
  const std::regex holder(R"(B  (\d+ [a-z ]+ made at \S+))");
  for (std::sregex_iterator match(text.begin(), text.end(), holder), end; match != end; ++match)
    CHECK(listed.insert((*match)[1]).second);
}

}  // namespace

TEST_CASE("each failure of the set gets its cause, its line and its cure, and with that cure the job fits") {
  const tare::DefaultDeviceGuard on_device(failures::kDevice);
  for (const auto& cases : {failures::leaks(), failures::others()}) {
    for (const failures::Case& one : cases) {
      INFO(one.name);
      check_verdict(one);
      start_afresh(one.capacity_mib * 1_MiB);
      CHECK_NOTHROW(one.job(/*mended=*/true));
      // What an earlier run of the same lines left in the history must not change the verdict.
      check_verdict(one);
      REQUIRE(memory::allocated(failures::kDevice) == 0);
    }
  }
}

TEST_CASE("no batch of a healthy job is a leak or has a fix, wherever it runs out") {
  const tare::DefaultDeviceGuard on_device(failures::kDevice);
  const failures::Case transformer = failures::others().at(0);
  for (std::size_t mib = 60; mib < 900; mib += 14) {
    start_afresh(mib * 1_MiB);
    const tare::OutOfMemoryError error = failure_of([&] { transformer.job(/*mended=*/false); });
    INFO(error.what());
    CHECK(error.explanation().cause == failures::Cause::TooLarge);
    CHECK_THAT(error.what(), !says("fix:") && !says("NoGradGuard"));
  }
}

TEST_CASE("fragmentation is said only if the tensors could fit, and each setting that is named gets past the failure") {
  int named = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    // It returns the number of the request that fails.
    std::optional<tare::OutOfMemoryError> error;
    const auto run = [&](const std::string& settings) {
      start_afresh(512_MiB);
      memory::set_allocator_settings(failures::kDevice, settings);
      std::mt19937 random(seed);
      std::array<Tensor, 8> live;
      for (int request = 0;; ++request) {
        try {
          live.at(random() % live.size()) =
              tare::empty({static_cast<int>(2 + random() % 90), 1 << 18}, failures::kDevice);
        } catch (const tare::OutOfMemoryError& caught) {
          error = caught;
          return request;
        }
      }
    };
    const int failed_at = run("");
    const tare::OutOfMemoryError first = *error;
    if (first.explanation().cause != failures::Cause::Fragmentation) continue;
    INFO(first.what());
    CHECK(first.figures().allocated + first.figures().requested <= 512_MiB);
    const std::string& text = first.explanation().diagnosis;
    const std::regex setting(R"([a-z]+_[a-z_2]+:(True|\d+))");
    for (std::sregex_iterator match(text.begin(), text.end(), setting), end; match != end; ++match, ++named)
      CHECK(run(match->str()) > failed_at);
  }
  CHECK(named > 20);
}
