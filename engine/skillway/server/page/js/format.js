// Formatting of numbers, statuses and times.

const TIME_UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const relativeTimeFormat = new Intl.RelativeTimeFormat("en");

export const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const formatStatus = (status) => status.replaceAll("_", " ");

export function formatDuration(seconds) {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  const [unit, unitSeconds] =
    TIME_UNITS.find(([, unitSeconds]) => seconds >= 2 * unitSeconds) ?? [];
  return unit ? formatCount(Math.round(seconds / unitSeconds), unit) : `${seconds.toFixed(1)} s`;
}

export function formatRelativeTime(timestamp) {
  const seconds = (new Date(timestamp) - Date.now()) / 1000;
  const [unit, unitSeconds] =
    TIME_UNITS.find(([, unitSeconds]) => Math.abs(seconds) >= unitSeconds) ?? [];
  if (unit) return relativeTimeFormat.format(Math.round(seconds / unitSeconds), unit);
  return seconds > 1 ? "within a minute" : "just now";
}

export const formatDateTime = (timestamp) =>
  new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function formatBytes(bytes) {
  const exponent = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return exponent ? `${(bytes / 1000 ** exponent).toFixed(1)} ${" kMG"[exponent]}B` : `${bytes} B`;
}
