// Numbers, times and values as short text.

import { asText, isRecord } from "./json.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const DAY = new Intl.DateTimeFormat("en", { day: "numeric", month: "short" });

export const compact = (number) => COMPACT.format(number);
export const words = (name) => String(name).replaceAll("_", " ");
export const figure = (n) => n.toLocaleString("en");
export const count = (n, noun) => `${figure(n)} ${noun}${n === 1 ? "" : "s"}`;

export function duration(ms) {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB"][power]}`;
}

export function ago(time, now) {
  const minutes = Math.floor((now - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : DAY.format(new Date(time));
}

export function dollars(amount) {
  if (amount > 0 && amount < 0.0001) return "<$0.0001";
  return `$${amount.toFixed(amount && amount < 1 ? 4 : 2)}`;
}

/** The start of a value on one line, without JSON's quotes. */
export function gist(value, most = 120) {
  const part = ([name, item]) => `${name}: ${gist(item, most)}`;
  let text;
  if (Array.isArray(value)) {
    const isFlat = value.length && value.every((item) => !isRecord(item) && !Array.isArray(item));
    text = isFlat ? value.slice(0, 20).map(asText).join(", ") : count(value.length, "item");
  } else {
    text = isRecord(value) ? Object.entries(value).slice(0, 8).map(part).join(", ") : asText(value);
  }
  text ??= "";
  return (text.length > most ? `${text.slice(0, most)}…` : text).replace(/\s+/g, " ");
}
