// Panning and zooming. Panning uses native scrolling, so touch and keyboard need no handlers.

import { renderIconButton } from "../components/widgets.js";
import { h } from "../dom.js";

const [MIN_SCALE, READABLE_SCALE, MAX_SCALE, ZOOM_FACTOR] = [0.03, 0.7, 2, 1.25];
const MARGIN_PIXELS = 26;
const DRAG_THRESHOLD_PIXELS = 4;

export function createViewport(canvas, width, height) {
  const extent = h("div.extent", canvas);
  const container = h("div.viewport", extent);
  let [scale, isMounted, targetNode] = [1, false, null];

  function setScale(requestedScale, x = container.clientWidth / 2, y = container.clientHeight / 2) {
    const factor = Math.min(MAX_SCALE, Math.max(MIN_SCALE, requestedScale)) / scale;
    const [left, top] = [container.scrollLeft + x, container.scrollTop + y];
    scale *= factor;
    canvas.style.scale = scale;
    Object.assign(extent.style, { width: `${width * scale}px`, height: `${height * scale}px` });
    container.scrollTo(left * factor - x, top * factor - y);
  }

  function getFitScale() {
    const maxHeight = parseFloat(getComputedStyle(container).maxHeight);
    return Math.min(
      1,
      (container.clientWidth - MARGIN_PIXELS) / width,
      (maxHeight - MARGIN_PIXELS) / height,
    );
  }

  /** Center the header of `node`, zooming in to at least READABLE_SCALE. */
  function revealNode(node) {
    targetNode = node;
    if (!isMounted) return;
    if (scale < READABLE_SCALE) setScale(READABLE_SCALE);
    const [x, y] = [node.x + Math.min(node.width, 236) / 2, node.y + 40];
    container.scrollTo(
      x * scale - container.clientWidth / 2,
      y * scale - container.clientHeight / 2,
    );
  }

  // `container` has no size until it is mounted, and loses its scroll position when unmounted.
  new ResizeObserver(() => {
    if (isMounted === container.isConnected) return;
    isMounted = container.isConnected;
    if (!isMounted) return;
    requestAnimationFrame(() => {
      setScale(Math.max(READABLE_SCALE, getFitScale()));
      if (targetNode) revealNode(targetNode);
    });
  }).observe(container);

  container.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = container.getBoundingClientRect();
    setScale(
      scale * ZOOM_FACTOR ** (-event.deltaY / 100),
      event.clientX - left,
      event.clientY - top,
    );
  });

  let dragStart = null;
  container.addEventListener("pointerdown", (event) => {
    const isOnScrollbar =
      event.target === container &&
      (event.offsetX > container.clientWidth || event.offsetY > container.clientHeight);
    dragStart =
      event.pointerType === "mouse" && !isOnScrollbar
        ? { event, left: container.scrollLeft, top: container.scrollTop }
        : null;
  });
  container.addEventListener("pointermove", ({ buttons, clientX, clientY, pointerId }) => {
    if (!dragStart || buttons !== 1) return;
    const [deltaX, deltaY] = [clientX - dragStart.event.clientX, clientY - dragStart.event.clientY];
    // Capturing the pointer prevents the release from firing a click on a node.
    if (Math.hypot(deltaX, deltaY) > DRAG_THRESHOLD_PIXELS) container.setPointerCapture(pointerId);
    if (container.hasPointerCapture(pointerId))
      container.scrollTo(dragStart.left - deltaX, dragStart.top - deltaY);
  });

  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const zoomButtons = h(
    "div.zoom",
    renderIconButton("plus", "Zoom in", () => setScale(scale * ZOOM_FACTOR)),
    renderIconButton("minus", "Zoom out", () => setScale(scale / ZOOM_FACTOR)),
    renderIconButton("fit", "Show the whole graph", () => setScale(getFitScale())),
  );
  return { elements: [container, zoomButtons], revealNode };
}
