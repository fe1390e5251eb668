// Renders a graph layout. The graph is a single tab stop; arrow keys move focus between steps.

import { generateId, h, svg } from "../dom.js";
import { createNodeButton } from "./node.js";
import { createSearchBar } from "./search-bar.js";
import { createViewport } from "./viewport.js";

const SEARCH_BAR_THRESHOLD = 15;
const DIRECTIONS = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };

function findNearestButton(origin, [directionX, directionY], buttons) {
  const getCenterX = (node) => node.x + node.width / 2;
  function getDistance({ node }) {
    const [x, y] = [getCenterX(node) - getCenterX(origin), node.y - origin.y];
    const forwardDistance = x * directionX + y * directionY;
    return forwardDistance > 1
      ? forwardDistance + 2 * Math.abs(x * directionY + y * directionX)
      : Infinity;
  }
  const nearest = buttons.reduce((closest, candidate) =>
    getDistance(candidate) < getDistance(closest) ? candidate : closest,
  );
  return getDistance(nearest) < Infinity ? nearest : null;
}

function createEdges({ edges, width, height }) {
  const id = generateId();
  const markerSize = { markerUnits: "userSpaceOnUse", markerWidth: 8, markerHeight: 8 };
  const arrow = svg(
    "marker",
    { id, refX: 8, refY: 4, orient: "auto", ...markerSize },
    svg("path", { d: "M0 0L8 4L0 8z" }),
  );
  const lines = edges.map(({ curve }) =>
    svg("path.edge", { d: curve, "marker-end": `url(#${id})` }),
  );
  const highlight = (path) =>
    edges.forEach(({ source, target }, index) =>
      lines[index].classList.toggle("highlighted", [source, target].includes(path)),
    );
  return {
    element: svg("svg.edges", { width, height, "aria-hidden": "true" }, arrow, lines),
    highlight,
  };
}

function renderCaption({ text, x, y }) {
  const element = h("div.caption.truncate", text);
  Object.assign(element.style, { left: `${x}px`, top: `${y}px` });
  return element;
}

/** `onSelect` is called with the path of the step that the user selects. */
export function createGraph(layout, onSelect = () => {}) {
  const buttons = layout.nodes.map((node) => createNodeButton(node, () => onSelect(node.path)));
  const edges = createEdges(layout);
  const canvas = h(
    "div.canvas",
    { role: "group", "aria-label": "Steps", onkeydown },
    buttons.map((button) => button.element),
    edges.element,
    layout.captions.map(renderCaption),
  );
  const viewport = createViewport(canvas, layout.width, layout.height);
  const findButton = (path) => buttons.find(({ node }) => node.path === path);

  function setTabStop(activeButton) {
    for (const button of buttons) button.element.tabIndex = button === activeButton ? 0 : -1;
  }
  function onkeydown(event) {
    if (!DIRECTIONS[event.key]) return;
    event.preventDefault();
    const nextButton = findNearestButton(
      findButton(event.target.dataset.step).node,
      DIRECTIONS[event.key],
      buttons,
    );
    if (!nextButton) return;
    setTabStop(nextButton);
    nextButton.element.focus();
  }
  function revealStep(path) {
    if (findButton(path)) viewport.revealNode(findButton(path).node);
  }
  function selectStep(path) {
    for (const { node, element } of buttons) element.ariaPressed = String(node.path === path);
    edges.highlight(path);
    if (findButton(path)) setTabStop(findButton(path));
  }
  function update({ nodes }, progress = {}) {
    searchBar?.update(nodes);
    nodes.forEach((node, index) =>
      buttons[index].update(node, Object.hasOwn(progress, node.path) ? progress[node.path] : null),
    );
  }
  function revealAndSelect(path) {
    revealStep(path);
    onSelect(path);
  }

  setTabStop(buttons[0]);
  viewport.revealNode(buttons[0].node);
  const searchBar =
    buttons.length > SEARCH_BAR_THRESHOLD ? createSearchBar(layout.nodes, revealAndSelect) : null;
  return {
    element: h("div.graph", searchBar?.element, viewport.elements),
    selectStep,
    revealStep,
    update,
  };
}
