// Badges for status, confidence and effect. Each has a label and a shape, not only a colour.

import { h } from "../dom.js";
import { formatStatus } from "../format.js";
import { renderIcon } from "./icons.js";

const BAR_COUNTS = { none: 0, low: 1, medium: 2, high: 3, full: 4 };
const EFFECT_BADGES = {
  read: ["only reads", "neutral"],
  idempotent: ["changes things", "running"],
  once: ["acts once", "low"],
};

export const hasSucceeded = (status) => status === "ok" || status === "degraded";

/** Return the `data-tone` value. A successful result is coloured by its confidence `tag`. */
export function getTone({ status, tag }) {
  if (hasSucceeded(status)) return tag ?? (status === "ok" ? "full" : "medium");
  if (status === "skipped" && tag && tag !== "full") return tag;
  if (status === "interrupted") return "low";
  if (status === "undoing") return "running";
  return ["failed", "running", "waiting"].includes(status) ? status : "neutral";
}

export const renderBadge = (tone, ...children) => h("span.badge", { "data-tone": tone }, children);

export const renderStatusBadge = (state) =>
  renderBadge(getTone(state), renderIcon(state.status), formatStatus(state.status));

export const renderEffectBadge = (effect) =>
  renderBadge(EFFECT_BADGES[effect][1], EFFECT_BADGES[effect][0]);

export function renderConfidenceMeter({ status, tag, confidence }, suffix = "") {
  if (!hasSucceeded(status) || !tag) return null;
  const bars = [0, 1, 2, 3].map((index) => h(index < BAR_COUNTS[tag] ? "i.highlighted" : "i"));
  return h(
    "span.meter",
    { "data-tone": tag, title: `Confidence ${confidence}` },
    bars,
    tag,
    suffix,
  );
}
