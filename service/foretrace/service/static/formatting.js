// Display formats for durations, counts, probabilities and timestamps.
const DURATION_UNITS = [["days", 86400], ["hours", 3600], ["min", 60]]; // [name, seconds], largest first
const TIMESTAMP_FORMAT = new Intl.DateTimeFormat(undefined, {
  weekday: "short", day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", hour12: false,
});

export function formatDuration(seconds) {
  const [unitName, unitSeconds] = DURATION_UNITS.find(([, minSeconds]) => seconds >= minSeconds) ?? ["s", 1];
  return `${(seconds / unitSeconds).toFixed(1)} ${unitName}`;
}

export const formatCount = (count) => Math.round(count).toLocaleString();

// Only exactly 0 and 1 are shown as 0% and 100%.
export function formatPercent(fraction) {
  if (0 < fraction && fraction < 0.01) return "under 1%";
  if (0.99 < fraction && fraction < 1) return "over 99%";
  return `${Math.round(100 * fraction)}%`;
}

export const formatTimestamp = (timestamp) => TIMESTAMP_FORMAT.format(new Date(timestamp));
