import { encodePath, getJson, pollWhileVisible } from "../api.js";
import { renderDecisionCard } from "../components/decision-card.js";
import { createFileLinkRenderer } from "../components/files.js";
import { renderEmptyState, renderHeading, renderTimestamp } from "../components/widgets.js";
import { h } from "../dom.js";

const REFRESH_SECONDS = 3;
const MAX_CARDS = 50;

export async function renderInboxView({ signal }) {
  const list = h("div.stack");
  const emptyState = h(
    "div.card",
    renderEmptyState("inbox", "Nothing waits", "A run that needs a person appears here."),
  );
  const overflowMessage = h("p.muted", "More are waiting. They appear as these are decided.");
  const cards = new Map();

  const renderInboxItem = (run, wait, renderFileLink) =>
    h(
      "div.stack.compact",
      h(
        "div.row",
        h("h2", h("a", { href: encodePath`#/runs/${run.run_id}` }, run.name)),
        h("span.muted.small", `started by ${run.caller}, `, renderTimestamp(run.started_at)),
      ),
      renderDecisionCard(run.run_id, wait, loadInbox, renderFileLink),
    );

  // Append new cards at the end, so that buttons do not shift under the pointer.
  async function loadInbox() {
    const runs = (await getJson("inbox", signal)).reverse();
    const waits = new Map(
      runs.flatMap((run) =>
        run.waiting.map((wait) => [JSON.stringify([run.run_id, wait]), [run, wait]]),
      ),
    );
    for (const [key, card] of cards) {
      if (waits.has(key)) continue;
      card.remove();
      cards.delete(key);
    }
    for (const [key, [run, wait]] of waits) {
      if (cards.has(key) || cards.size >= MAX_CARDS) continue;
      const id = run.run_id;
      const mayReferenceFiles = JSON.stringify(wait.arguments).includes('"/');
      const renderFileLink = createFileLinkRenderer(
        id,
        mayReferenceFiles ? await getJson(encodePath`runs/${id}/files`, signal) : [],
      );
      if (!cards.has(key))
        cards.set(key, list.appendChild(renderInboxItem(run, wait, renderFileLink)));
    }
    emptyState.hidden = waits.size > 0;
    overflowMessage.hidden = waits.size <= MAX_CARDS;
  }

  await loadInbox();
  pollWhileVisible(loadInbox, REFRESH_SECONDS, signal);
  return h(
    "div.stack.narrow",
    renderHeading("Inbox", "Runs that wait for a person."),
    list,
    emptyState,
    overflowMessage,
  );
}
