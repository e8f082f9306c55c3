// The event loop's figures, and the learner's measurements.

import { el, figures, percent } from "./dom.js";
import { count, duration, words } from "./words.js";

export function drawLoop({ counts, ratios, microseconds }) {
  const names = ["ready_per_poll", "commands_per_read", "system_calls_per_command"];
  const time = (amount) => duration(amount * 1000);
  return [
    el(".summary", figures(...names.map((name) => [ratios[name], words[name]]))),
    bars(words.time, microseconds, ["input_output", "commands", "cron"], time),
    bars(words.counts, counts, ["commands", "polls", "reads", "writes"], count),
    el("p.note", words.idle(time(microseconds.polling))),
  ];
}

function bars(title, line, names, format) {
  const most = Math.max(1, ...names.map((name) => line[name]));
  const rows = names.map((name) => [
    el("span", words[name]),
    bar(line[name] / most, format(line[name]), name === "commands" ? "series-0" : "series-1"),
  ]);
  return el("section", el("h3", title), el(".bars", rows));
}

const bar = (fraction, label, series) =>
  el(`.bar.${series}`, el("span", { style: { "--fraction": fraction } }), el("b", label));

/** Rates on a linear scale, beside box plots of the waits on a logarithmic one. */
export function drawMeasurements(measurements) {
  const waits = measurements.flatMap((measurement) => measurement.waits).map(Math.log10);
  const low = Math.floor(Math.min(...waits));
  const high = Math.max(Math.ceil(Math.max(...waits)), low + 1);
  const across = (nanoseconds) => (Math.log10(nanoseconds) - low) / (high - low);
  const stretch = (kind, from, to) =>
    el(`span.${kind}`, {
      style: { left: percent(across(from)), width: percent(across(to) - across(from)) },
    });
  const decades = Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step));
  const fastest = Math.max(1, ...measurements.map(({ rate }) => rate));

  const rows = measurements.map(({ line, rate, waits }, index) => {
    const [shortest, lower, median, upper, most, longest] = waits;
    const plot = el(
      ".waits",
      decades.map((decade) => stretch("gridline", decade, decade)),
      stretch("whisker", shortest, most),
      stretch("tail", most, longest),
      stretch("box", lower, upper),
      stretch("median", median, median),
    );
    const summary = `${words.median(duration(median))} · ${words.longest(duration(longest))}`;
    const rateBar = bar(rate / fastest, count(rate), "");
    return el(
      `.measurement.series-${index}`,
      el("code", line),
      el("small", summary),
      rateBar,
      plot,
    );
  });
  const ticks = decades.map((decade) =>
    el("small", { style: { left: percent(across(decade)) } }, duration(decade)),
  );
  return [
    el(".measurement.titles", el("h3", words.rate), el("h3", words.waits)),
    rows,
    el(".measurement.titles", el("span"), el(".axis", ticks)),
    el("p.note", words.plotKey),
  ];
}
