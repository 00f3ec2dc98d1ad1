#include <tare/tare.hpp>

#include "tests/support/browser.hpp"
#include "tools/lab/bench.hpp"
#include "tools/lab/lessons.hpp"

namespace {

/// Answers the prediction, steps through both runs, clicks a storage and a handle in each, and tries every exercise.
const std::string kTakeLesson = R"js(
  const all = (parent, selector) => [...parent.querySelectorAll(selector)];
  tell(`hidden ${document.querySelector(".stepper, .diff, .message") === null}`);
  document.querySelector("fieldset button").click();
  for (const [name, stepper] of [["plain", steppers[0]], ["fixed", steppers[2]]]) {
    const shown = [];
    for (let at = 0; at < stepper.run.steps.length; ++at) {
      stepper.show(at);
      shown.push(all(stepper.svg, ".box.storage:not(.gone)").reduce((total, box) => total + Number(box.dataset.bytes), 0));
      if (shown[at] !== Number(stepper.totals.dataset.allocated)) tell(`step ${at} does not add up`);
    }
    const heights = Object.values(stepper.run.boxes).filter((box) => box.kind === "node").map((box) => box.at[1]);
    tell(`${name} in order ${heights.every((height, i) => i === 0 || height > heights[i - 1])}`);
    tell(`${name} shows ,${shown},`);
    tell(`${name} peaks at ${Math.max(...stepper.run.steps.map((step) => step.peak))}.`);
    stepper.show(shown.indexOf(Math.max(...shown)));
    const storage = stepper.svg.querySelector(".box.storage:not(.gone)");
    const size = formatBytes(Number(storage.dataset.bytes));
    click(storage);
    tell(`${name} storage ${stepper.selection.textContent.includes(`${size}, is kept alive by`)}`);
    click(stepper.svg.querySelector(".box.handle:not(.gone)"));
    tell(`${name} handle ${/^Without .* would be freed/.test(stepper.selection.textContent)}`);
  }
  for (const exercise of all(document, "section fieldset")) {
    const verdicts = all(exercise, "button").map((button) => (button.click(), exercise.nextSibling.textContent));
    if (verdicts.filter((text) => text.startsWith("Yes.")).length !== 1) tell("an exercise does not add up");
  }
  const entries = COURSE.glossary.split("\n").filter((row) => row.startsWith("| ")).map((row) => anchorOf(cellsOf(row)[0]));
  const links = all(document, "a.term");
  tell(`terms ${links.length > 0 && links.every((link) => entries.includes(link.hash.slice(1)))}`);)js";

}  // namespace

TEST_CASE("the site has every lesson, and its pictures show the bytes of the real run", "[graphviz][chromium]") {
  namespace detail = tare::detail;
  const TemporaryFile unique;
  const std::filesystem::path folder = unique.path + " site";
  REQUIRE(run_command(TARE_COMMAND " lab --site \"" + folder.string() + '"').status == 0);
  const std::filesystem::path moved = unique.path + ".moved";
  std::filesystem::rename(folder, moved);
  std::size_t size = 0;
  for (const auto& file : std::filesystem::directory_iterator(moved)) size += file.file_size();
  CHECK(size < 10'000'000);

  std::string pages;
  for (const detail::Lesson& lesson : detail::all_lessons()) {
    INFO(lesson.name);
    pages += lesson.name + ".html,";
    const std::string told = browse(moved / (lesson.name + ".html"), kTakeLesson);
    CHECK_THAT(told, says("told: hidden true") && says("told: terms true") && !says("does not add up"));
    for (const bool fixed : {false, true}) {
      const std::string name = fixed ? "fixed" : "plain";
      CHECK_THAT(told, says(name + " storage true") && says(name + " handle true") && says(name + " in order true"));
      // This run takes no pictures, and its figures come from the allocator.
      const detail::LessonRun run = detail::run_lesson(lesson.program(fixed), {});
      CHECK_THAT(told, says(name + " peaks at " + std::to_string(run.steps.peak_allocated) + "."));
      std::size_t at = told.find(name + " shows");
      const std::size_t end = told.find('\n', at);
      for (const detail::Step& step : run.steps.marked) at = told.find("," + std::to_string(step.allocated) + ",", at);
      CHECK(at < end);
    }
  }
  CHECK_THAT(pages, Catch::Matchers::EndsWith("cross-validation.html,"));
  CHECK_THAT(browse(moved / "index.html",
                    R"(tell(`${[...document.querySelectorAll("li a")].map((a) => a.getAttribute("href"))},`);)"),
             says("told: " + pages));
  CHECK_THAT(browse(moved / "glossary.html", R"(tell(document.getElementById("saved-tensor").textContent);)"),
             says("derivative"));
  CHECK_THAT(browse(moved / "teaching.html", R"(tell(document.querySelector("main").textContent);)"),
             says("90 minutes") && says("The results on the cpu"));
  std::filesystem::remove_all(moved);
}
