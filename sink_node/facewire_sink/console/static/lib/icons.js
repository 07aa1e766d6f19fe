// SVG line icons, in a 24 x 24 view box.

import { svg } from "./dom.js";

const PATHS = {
  live: "M3 12h4l2.5-7 5 14 2.5-7h4",
  people: "M9 4a3.5 3.5 0 1 0 .01 0M2.5 20a6.5 6 0 0 1 13 0M16 4.2a3.5 3.5 0 0 1 0 6.6M18 14.8q3.5 1.5 3.5 5.2",
  strangers: "M12 3a9 9 0 1 0 .01 0M9.5 9.5a2.5 2.5 0 1 1 3.7 2.2Q12 12.4 12 13.5m0 3.3v.2",
  nodes: "M5 6h8a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V8a2 2 0 0 1 2-2m10 4.5 6-3v9l-6-3",
  stats: "M4 4v16h16M9 16v-4m4.5 4V7M18 16v-6",
  alerts: "M6 16v-5a6 6 0 0 1 12 0v5l1.5 2h-15zm4 4.5q2 1.5 4 0",
  search: "M10.5 4a6.5 6.5 0 1 0 .01 0M15.3 15.3 20.5 20.5",
  presence: "M12 21c-4.5-4.5-6.5-7.7-6.5-11a6.5 6.5 0 0 1 13 0c0 3.3-2 6.5-6.5 11m0-13.2a2.2 2.2 0 1 0 .01 0",
  rules: "M4 5h16l-6 7.5V19l-4 1.5v-8z",
  integrations: "M9 3v5m6-5v5M6 8h12v3a6 6 0 0 1-12 0zm6 9v4",
  more: "M4 7h16M4 12h16M4 17h16",
  check: "m5 12.5 4.5 4.5L19 7.5",
  plus: "M12 5v14M5 12h14",
  download: "M12 4v11m-4.5-4.5L12 15l4.5-4.5M5 20h14",
  upload: "M12 16V5M7.5 9.5 12 5l4.5 4.5M5 20h14",
  warning: "M12 4 2.5 20h19zm0 6v4.5m0 2.5v.2",
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
