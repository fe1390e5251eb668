import { svg } from "../dom.js";

const CIRCLE_PATH = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";
const ICON_PATHS = {
  catalogue: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  runs: "M3 12h4l3-8l4 16l3-8h4",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l2 3h4l2-3h5",
  ask: "M4 5h16v12H10l-4 4v-4H4zM8 9h8M8 13h5",
  schedules: "M4 6h16v14H4zM4 11h16M8 3v5M16 3v5",
  workflow: "M3 4h7v6H3zM14 14h7v6h-7zM6.5 10v7H14",
  skill: "M13 3L5 14h6l-1 7l9-11h-7z",
  ok: "M5 12.5l5 5l9-11",
  degraded: "M12 4L2.5 20h19zM12 10.5v4M12 17.3v.1",
  failed: "M6 6l12 12M18 6L6 18",
  cancelled: `${CIRCLE_PATH}M6 6l12 12`,
  waiting: "M12 4a4 4 0 1 0 0 8a4 4 0 0 0 0-8M4.5 21a7.5 6 0 0 1 15 0",
  running: "M12 3a9 9 0 1 0 9 9",
  interrupted: "M9 5v14M15 5v14",
  undoing: "M9 5L4 10l5 5M4 10h10a5 5 0 0 1 0 10h-3",
  undone: "M9 5L4 10l5 5M4 10h10a5 5 0 0 1 0 10h-3",
  skipped: "M6 6l6 6l-6 6M13 6l6 6l-6 6",
  not_run: "M12 6a6 6 0 1 0 0 12a6 6 0 0 0 0-12",
  note: `${CIRCLE_PATH}M12 11v5M12 8v.1`,
  play: "M7 4.5v15L19.5 12z",
  download: "M12 4v11M7 11l5 5l5-5M5 20h14",
  fallback: "M6 4v6a5 5 0 0 0 5 5h8M15 11l4 4l-4 4",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  theme: `${CIRCLE_PATH}M12 3v18M12 8l4-3M12 13l7.5-5.5M12 18l8.5-6`,
  sign_out: "M10 4H5v16h5M10 12h10M16 8l4 4l-4 4",
};

export const renderIcon = (name) =>
  svg(
    `svg.icon.${name === "running" ? "running" : "static"}`,
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: ICON_PATHS[name] ?? ICON_PATHS.note }),
  );
