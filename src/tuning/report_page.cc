// The page that sums a run up. It has no script, and all text from users is escaped.
#include <algorithm>
#include <cmath>
#include <set>

#include "core/check.h"
#include "rillet/fit.h"
#include "rillet/graph.h"
#include "rillet/strings.h"
#include "rillet/text.h"
#include "tuning/scoring.h"

namespace rillet {
namespace tuning {
namespace {

constexpr const char* kPageHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>
:root { color-scheme: light dark; --faint: #8886; --training: #2b7bba; --validation: #d9730d }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0; overflow-wrap: anywhere } h2 { margin-top: 2rem; font-size: 1.15rem }
small, .quiet { opacity: .7 }
.figures, .curves { display: flex; flex-wrap: wrap; gap: 1rem 2.5rem } .figures b { display: block; font-size: 1.8rem }
svg { flex: 1 1 24rem; max-width: 30rem; font-size: 12px } svg text { fill: currentColor } line { stroke: var(--faint) }
.training { color: var(--training) } .validation { color: var(--validation) }
polyline { fill: none; stroke: currentColor; stroke-width: 2 } circle { fill: currentColor }
.wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .25rem .6rem; border: 1px solid var(--faint); text-align: right; max-width: 14rem; overflow-wrap: anywhere }
th.column { writing-mode: vertical-rl; rotate: 180deg; text-align: left; max-height: 12rem }
.worst { display: grid; grid-template-columns: repeat(auto-fill, minmax(14rem, 1fr)); gap: .75rem }
.worst div { border: 1px solid var(--faint); border-radius: 6px; padding: .6rem; overflow-wrap: anywhere }
.worst p { margin: 0 0 .4rem; white-space: pre-wrap }
img { display: block; height: 112px; max-width: 100%; object-fit: contain; margin-bottom: .4rem }
</style>
)";

std::string as_html(std::string_view text) {
  std::string escaped;
  for (const char letter : printable_lines(text)) {
    const bool is_markup = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return escaped;
}

/// One score over the epochs, for training and for validation.
class Chart {
 public:
  Chart(const std::vector<Epoch>& history, double (*score)(const Scores&)) {
    for (const Epoch& epoch : history) {
      add(training_, epoch.number, score(epoch.training));
      if (epoch.validation) add(validation_, epoch.number, score(*epoch.validation));
    }
    last_ = std::max(history.back().number, first_ + 1);
    if (high_ <= low_)
      std::tie(low_, high_) =
          std::isfinite(low_) ? std::pair(low_ - 0.05, low_ + 0.05) : std::pair(0.0, 1.0);
    // Ticks at 1, 2 or 5 times a power of ten.
    const double power = std::pow(10, std::floor(std::log10((high_ - low_) / 4)));
    const double share = (high_ - low_) / 4 / power;
    tick_ = power * (share <= 1 ? 1 : share <= 2 ? 2 : share <= 5 ? 5 : 10);
    low_ = std::floor(low_ / tick_) * tick_;
    high_ = std::ceil(high_ / tick_) * tick_;
  }

  std::string svg(const std::string& name, int64_t kept) const {
    std::string text = fmt::format(
        R"(<svg viewBox="0 0 480 280" role="img" aria-label="{0} by epoch"><text x="{1}" y="14" font-weight="bold">{0}</text>)",
        name, kLeft);
    for (int i = 0; i <= std::lround((high_ - low_) / tick_); ++i) {
      const double value = low_ + i * tick_;
      text += fmt::format(
          R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/><text x="{3}" y="{2:.1f}" dy="4" text-anchor="end">{4:.4g}</text>)",
          kLeft, kRight, y(value), kLeft - 8, std::abs(value) < tick_ / 2 ? 0 : value);
    }
    for (int64_t epoch = first_; epoch <= last_; epoch += (last_ - first_) / 10 + 1)
      text += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x(epoch),
                          kBottom + 18, epoch);
    if (!validation_.empty() && kept >= first_ && kept < validation_.back().first)
      text +=
          fmt::format(R"(<line x1="{0:.1f}" x2="{0:.1f}" y1="{1}" y2="{2}" stroke-dasharray="4"/>)",
                      x(kept), kTop, kBottom);
    text += fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">epoch</text>)",
                        (kLeft + kRight) / 2, kBottom + 36);
    return text + curve("training", training_, 300) + curve("validation", validation_, 385) +
           "</svg>\n";
  }

 private:
  using Points = std::vector<std::pair<int64_t, double>>;
  static constexpr int kLeft = 56;
  static constexpr int kRight = 468;
  static constexpr int kTop = 30;
  static constexpr int kBottom = 238;

  void add(Points& points, int64_t epoch, double value) {
    first_ = std::min(first_, epoch);
    if (!std::isfinite(value)) return;
    points.emplace_back(epoch, value);
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
  }

  double x(int64_t epoch) const {
    return kLeft + (kRight - kLeft) * static_cast<double>(epoch - first_) /
                       static_cast<double>(last_ - first_);
  }
  double y(double value) const {
    return kBottom - (kBottom - kTop) * (value - low_) / (high_ - low_);
  }

  std::string curve(const char* name, const Points& points, int legend) const {
    constexpr size_t kMostDots = 60;
    if (points.empty()) return {};
    std::string corners;
    std::string dots;
    for (const auto& [epoch, value] : points) {
      corners += fmt::format("{:.1f},{:.1f} ", x(epoch), y(value));
      if (points.size() <= kMostDots)
        dots += fmt::format(
            R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5"><title>epoch {}: {:.4g}</title></circle>)",
            x(epoch), y(value), epoch, value);
    }
    return fmt::format(
        R"(<g class="{0}"><text x="{1}" y="14">&#9679; {0}</text><polyline points="{2}"/>{3}</g>)",
        name, legend, corners, dots);
  }

  Points training_;
  Points validation_;
  int64_t first_ = INT64_MAX;
  int64_t last_ = 0;
  double low_ = INFINITY;
  double high_ = -INFINITY;
  double tick_ = 1;
};

class Confusion {
 public:
  explicit Confusion(const Evaluation& evaluation)
      : counts_(evaluation.confusion), names_(evaluation.task.classes) {
    for (const auto& [pair, count] : counts_) {
      totals_[pair.first] += count;
      totals_.try_emplace(pair.second);
    }
  }

  std::string html() const {
    constexpr size_t kMostInMatrix = 30;
    return fmt::format("<div class=\"wide\"><table>\n{}</table></div>\n",
                       totals_.size() <= kMostInMatrix ? matrix() : commonest());
  }

 private:
  std::string name(int64_t number) const {
    return number >= 0 && number < std::ssize(names_) ? as_html(names_[number])
                                                      : std::to_string(number);
  }

  std::string matrix() const {
    std::string text = R"(<tr><th><small>label &darr; prediction &rarr;</small></th>)";
    for (const auto& [column, total] : totals_)
      text += fmt::format(R"(<th class="{}">{}</th>)", name(column).size() > 3 ? "column" : "",
                          name(column));
    text += "<th>right</th></tr>\n";
    for (const auto& [row, total] : totals_) {
      text += fmt::format("<tr><th>{}</th>", name(row));
      const auto count_of = [&, row = row](int64_t column) {
        return counts_.contains({row, column}) ? counts_.at({row, column}) : 0;
      };
      const double each = 1 / static_cast<double>(std::max<int64_t>(total, 1));
      for (const auto& [column, unused] : totals_) {
        text += fmt::format(R"x(<td style="background: rgb({} / {:.2f})">{}</td>)x",
                            row == column ? "43 123 186" : "217 70 40",
                            0.65 * std::sqrt(static_cast<double>(count_of(column)) * each),
                            count_of(column) > 0 ? std::to_string(count_of(column)) : "");
      }
      text += total > 0 ? fmt::format("<td>{:.0f}%</td></tr>\n",
                                      100 * each * static_cast<double>(count_of(row)))
                        : "<td></td></tr>\n";
    }
    return text;
  }

  std::string commonest() const {
    constexpr size_t kMostRows = 30;
    std::multimap<int64_t, std::pair<int64_t, int64_t>, std::greater<>> mistakes;
    for (const auto& [pair, count] : counts_) {
      if (pair.first != pair.second) mistakes.emplace(count, pair);
      if (mistakes.size() > kMostRows) mistakes.erase(std::prev(mistakes.end()));
    }
    std::string text = "<tr><th>label</th><th>taken for</th><th>times</th><th>of</th></tr>\n";
    for (const auto& [count, pair] : mistakes)
      text += fmt::format("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                          name(pair.first), name(pair.second), count, totals_.at(pair.first));
    return text;
  }

  const std::map<std::pair<int64_t, int64_t>, int64_t>& counts_;
  const std::vector<std::string>& names_;
  std::map<int64_t, int64_t> totals_;
};

std::string picture_tag(const std::string& png) {
  const EagerScope eager;
  // The op writes the alphabet that is meant for URLs.
  auto letters = strings::encode_base64(Tensor::scalar(png)).item<std::string>();
  std::ranges::replace(letters, '-', '+');
  std::ranges::replace(letters, '_', '/');
  return fmt::format(R"(<img alt="" src="data:image/png;base64,{}">)", letters);
}

std::string card(const ScoredExample& example) {
  const std::string verdict =
      example.label.empty() ? ""
                            : fmt::format("<p><b>{}</b>, taken for <b>{}</b></p>",
                                          as_html(example.label), as_html(example.prediction));
  return fmt::format("<div>{}<p>{}</p>{}<small>loss {:.3g}<br>{}</small></div>\n",
                     example.picture.empty() ? "" : picture_tag(example.picture),
                     as_html(example.text), verdict, example.loss, as_html(example.source));
}

}  // namespace
}  // namespace tuning

std::string report_page(const std::string& title, const Evaluation& evaluation,
                        const std::string& examples, const std::vector<Epoch>& history,
                        int64_t kept_epoch) {
  using tuning::as_html;
  const Scores& scores = evaluation.scores;
  const std::string metric = scores.accuracy ? "accuracy" : "mean absolute error";
  std::string page = tuning::kPageHead;
  page += fmt::format(
      "<title>{0}</title>\n<h1>{0}</h1>\n<p class=\"quiet\">On {1} {2}{3}. The loss is {4}.</p>\n",
      as_html(title), evaluation.examples, as_html(examples),
      kept_epoch > 0 ? fmt::format(", with the weights of epoch {}", kept_epoch) : "",
      as_html(evaluation.task.loss));
  page += fmt::format(
      "<div class=\"figures\"><div><b>{}</b>{}</div><div><b>{:.4g}</b>loss</div></div>\n",
      scores.accuracy ? fmt::format("{:.1f}%", 100 * *scores.accuracy)
                      : fmt::format("{:.4g}", tuning::metric_of(scores)),
      metric, scores.loss);
  if (!history.empty()) {
    page += fmt::format(
        "<h2>Training</h2>\n<div class=\"curves\">{}{}</div>\n",
        tuning::Chart(history, [](const Scores& one) { return one.loss; }).svg("loss", kept_epoch),
        tuning::Chart(history, tuning::metric_of).svg(metric, kept_epoch));
  }
  if (!evaluation.confusion.empty())
    page += "<h2>Confusion</h2>\n" + tuning::Confusion(evaluation).html();
  page += "<h2>The worst examples</h2>\n<div class=\"worst\">\n";
  for (const ScoredExample& example : evaluation.worst) page += tuning::card(example);
  return page + "</div>\n</html>\n";
}

}  // namespace rillet
