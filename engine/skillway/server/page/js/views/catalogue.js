import { appendQuery, encodePath, getJson } from "../api.js";
import { renderBadge, renderEffectBadge } from "../components/badges.js";
import { renderIcon } from "../components/icons.js";
import {
  paginateItems,
  renderEmptyState,
  renderHeading,
  renderNotice,
  renderParagraph,
} from "../components/widgets.js";
import { h, setChildren } from "../dom.js";
import { formatCount } from "../format.js";

const DEBOUNCE_MS = 250;

const renderTile = ({ name, kind, description, effect, domain }) =>
  h(
    "a.card.tile",
    { href: encodePath`#/catalogue/${name}` },
    h(
      "div.title",
      renderBadge(kind === "workflow" ? "accent" : "neutral", renderIcon(kind)),
      h("strong.truncate", name),
    ),
    h("p.muted.small", description.split("\n\n")[0]),
    h("div.row", renderEffectBadge(effect), h("span.muted.small.align-end", domain)),
  );

function renderTileSection(title, signatures) {
  if (!signatures.length) return null;
  const tiles = h("div.tiles");
  const moreButton = paginateItems(tiles, signatures, renderTile);
  const heading = h("h2", title, " ", h("span.muted", signatures.length));
  return h("section.stack.compact", heading, tiles, moreButton);
}

function renderLoadErrors(findings) {
  const errors = findings.filter((finding) => finding.severity === "error");
  const { size } = new Set(errors.map((finding) => finding.file));
  if (!size) return null;
  const lines = errors.map(({ file, line, message }) =>
    renderParagraph(h("code", `${file}:${line}`), " ", message),
  );
  const title = `Not listed, because of mistakes: ${formatCount(size, "file")}`;
  return renderNotice(
    "failed",
    "failed",
    title,
    h("details", h("summary", "Show the mistakes"), lines),
  );
}

export async function renderCatalogueView({ me, signal }) {
  const [signatures, findings] = await Promise.all([
    getJson("catalogue", signal),
    me.permissions.includes("server.monitor") ? getJson("findings", signal) : [],
  ]);
  const domains = [...new Set(signatures.map((entry) => entry.domain))].filter(Boolean).sort();
  const searchInput = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search",
    oninput,
  });
  const domainSelect = h(
    "select",
    { "aria-label": "Domain", onchange: () => renderMatches() },
    ["", ...domains].map((domain) => h("option", { value: domain }, domain || "All domains")),
  );
  const sections = h("div.stack");
  let [rankedMatches, debounceTimer] = [[], 0];

  function renderMatches() {
    const query = searchInput.value.trim().toLowerCase();
    const nameMatches = signatures.filter((entry) => entry.name.toLowerCase().includes(query));
    const otherMatches = rankedMatches.filter(
      ({ name }) => !nameMatches.some((entry) => entry.name === name),
    );
    const matches = [...nameMatches, ...otherMatches].filter((entry) =>
      ["", entry.domain].includes(domainSelect.value),
    );
    const filterByKind = (kind) => matches.filter((entry) => entry.kind === kind);
    setChildren(
      sections,
      renderTileSection("Workflows", filterByKind("workflow")),
      renderTileSection("Skills", filterByKind("skill")),
      !matches.length && renderEmptyState("catalogue", "Nothing matches", "Try other words."),
    );
  }

  // Filter by name immediately; the server then adds description and semantic matches.
  function oninput() {
    const query = searchInput.value.trim();
    rankedMatches = [];
    renderMatches();
    clearTimeout(debounceTimer);
    if (!query) return;
    debounceTimer = setTimeout(async () => {
      const matches = await getJson(appendQuery("catalogue", { q: query }), signal).catch(() => []);
      if (searchInput.value.trim() !== query) return;
      rankedMatches = matches;
      renderMatches();
    }, DEBOUNCE_MS);
  }

  renderMatches();
  const heading = renderHeading("Catalogue", "The workflows and skills that you may run.");
  return h(
    "div.stack",
    h("div.row", heading, h("div.row.align-end", searchInput, domainSelect)),
    renderLoadErrors(findings),
    sections,
  );
}
