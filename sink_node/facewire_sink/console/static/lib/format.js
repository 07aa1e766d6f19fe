// Formats numbers and times in the browser's locale and time zone.

export const LINKS = { zeromq: "ZeroMQ", udp: "UDP", lorawan: "LoRaWAN" };
export const MODES = { atc: "ATC", cta: "CTA", local: "Local" };
export const DEFAULT_CAMERA_NAME = "camera1";
export const NONE = "–";

export const formatNumber = (value, digits = 0) =>
  value == null ? NONE : value.toLocaleString(undefined, { maximumFractionDigits: digits });

export const formatDecimal = (value, digits = 2) =>
  value == null ? NONE : value.toLocaleString(undefined, { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const formatCount = (value, singular, plural = `${singular}s`) => `${formatNumber(value)} ${value === 1 ? singular : plural}`;

export const formatPercent = (fraction) => (fraction == null ? NONE : `${formatNumber(100 * fraction, 1)}%`);

export function formatBytes(bytes) {
  if (bytes == null) return NONE;
  const exponent = Math.min(4, Math.floor(Math.log10(Math.max(1, Math.abs(bytes))) / 3));
  return `${formatNumber(bytes / 1000 ** exponent, exponent && 1)} ${["B", "kB", "MB", "GB", "TB"][exponent]}`;
}

export function formatDuration(ms) {
  if (ms == null) return NONE;
  const [unit, unitMs] = [["h", 3_600_000], ["min", 60_000], ["s", 1000]].find(([, minimumMs]) => ms >= minimumMs) ?? ["ms", 1];
  return `${formatNumber(ms / unitMs, unitMs > 1 ? 1 : 0)} ${unit}`;
}

const createFormatter = (options) => {
  const { format } = new Intl.DateTimeFormat(undefined, options);
  return (timestamp) => format(new Date(timestamp));
};
export const formatTime = createFormatter({ timeStyle: "medium" });
export const formatShortTime = createFormatter({ timeStyle: "short" });
export const formatDay = createFormatter({ day: "numeric", month: "short" });
export const formatDate = createFormatter({ dateStyle: "medium" });

/** "Today", the day and month within the current year, or else the full date. */
export function formatRelativeDay(timestamp) {
  const [then, now] = [new Date(timestamp), new Date()];
  if (then.toDateString() === now.toDateString()) return "Today";
  return (then.getFullYear() === now.getFullYear() ? formatDay : formatDate)(then);
}

export const formatDateTime = (timestamp) => `${formatRelativeDay(timestamp)}, ${formatShortTime(timestamp)}`;
