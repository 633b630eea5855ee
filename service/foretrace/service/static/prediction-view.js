// Renders one /predict response as a text summary and timelines.
import { createElement } from "./dom-utils.js";
import { formatDuration, formatPercent, formatTimestamp } from "./formatting.js";

const FINISHED_THRESHOLD = 0.5; // of finished_probability
const TIMELINE_WIDTH_PERCENT = 96;

export const computeElapsedSeconds = (startTime, endTime) => (new Date(endTime) - new Date(startTime)) / 1000;

// Return one row for each event. Its bar starts at the previous event, on an axis of `spanSeconds` from `startTime`.
export function createTimelineRows(events, startTime, spanSeconds) {
  const computeOffsetSeconds = (event) => computeElapsedSeconds(startTime, event.timestamp);
  const toCssPercent = (seconds) => `${(TIMELINE_WIDTH_PERCENT * seconds) / Math.max(1, spanSeconds)}%`;
  return events.map((event, index) => {
    const barStartSeconds = index ? computeOffsetSeconds(events[index - 1]) : 0;
    const bar = createElement("span", { className: "bar" });
    bar.style.marginLeft = toCssPercent(barStartSeconds);
    bar.style.width = toCssPercent(computeOffsetSeconds(event) - barStartSeconds);
    return createElement("div", { className: "event" },
      createElement("span", { title: event.activity }, event.activity),
      createElement("span", {}, bar),
      createElement("span", {}, formatTimestamp(event.timestamp)));
  });
}

// Return the text and elements of the first paragraph. `milestone` is the request's `until`, if any.
function describeRemainingTime(prediction, milestone) {
  const { seconds, p10_seconds, p90_seconds, finish_at } = prediction.remaining_time;
  const timeText = `about ${formatDuration(seconds)}, on ${formatTimestamp(finish_at)}`;
  const intervalText = ` (80% interval: ${formatDuration(p10_seconds)} to ${formatDuration(p90_seconds)}).`;
  if (prediction.finished_probability >= FINISHED_THRESHOLD) {
    return [
      createElement("b", {}, `The case has probably ended (${formatPercent(prediction.finished_probability)}).`),
      seconds ? ` If it continues, it ends in ${timeText}.` : "",
    ];
  }
  if (!milestone) return [createElement("b", {}, `Ends in ${timeText}`), intervalText];
  const probabilityText = formatPercent(prediction.until_probability);
  if (prediction.sla?.status === "met") {
    return [`${milestone} is reached. The probability that it occurs again is ${probabilityText}.`];
  }
  return [
    `The probability of reaching ${milestone} is ${probabilityText}. `,
    createElement("b", {}, `If so, it is reached in ${timeText}`),
    intervalText,
  ];
}

function describeDeadline({ sla, deadline_miss_probability }) {
  if (sla.status === "met") return `The deadline was met, with ${formatDuration(sla.remaining_seconds)} left.`;
  if (sla.status === "breached") return `The deadline is exceeded by ${formatDuration(-sla.remaining_seconds)}.`;
  return `Risk of missing the deadline: ${formatPercent(deadline_miss_probability)}.`;
}

export function renderPrediction(container, prediction, milestone) {
  const { as_of, expected_suffix, model, reasons, suffixes, warnings } = prediction;
  const titledSuffixes = [
    ["Expected path", expected_suffix],
    ...suffixes.map((suffix) => [`Probability of this exact path: ${formatPercent(suffix.probability)}`, suffix]),
  ].filter(([, { events }]) => events.length && prediction.finished_probability < FINISHED_THRESHOLD);
  const spanSeconds = Math.max(...titledSuffixes.map(([, { events }]) => computeElapsedSeconds(as_of, events.at(-1).timestamp)));
  const reasonTexts = reasons.length ? reasons.map((reason) => reason.text) : ["No notable difference from a typical case at this step."];
  const sourceText = `As of ${formatTimestamp(as_of)}. Model: ${model.name}, version ${model.version}.`;
  container.replaceChildren(
    createElement("p", {}, ...describeRemainingTime(prediction, milestone)),
    prediction.sla ? createElement("p", {}, createElement("b", {}, describeDeadline(prediction))) : "",
    titledSuffixes.length ? createElement("ul", { className: "reasons" }, ...reasonTexts.map((text) => createElement("li", {}, text))) : "",
    createElement("p", { className: "muted" }, [sourceText, ...warnings].join(" ")),
    createElement("div", { className: "timeline-grid" }, ...titledSuffixes.map(([title, { events }]) =>
      createElement("div", { className: "timeline" }, createElement("b", {}, title), ...createTimelineRows(events, as_of, spanSeconds)))),
  );
}
