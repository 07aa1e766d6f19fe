// The route table. A route is rendered by the export `module` of pages/`module`.js, which is imported on first use.
//
//   path    follows "#/". A segment ":name" matches a number, which the page receives as `pathParams.name`.
//   label   adds the route to the navigation, in table order, with the icon that has the name of its path.
//   parent  is the path of the navigation entry to highlight, for a route with no label.
//   title   is the heading; it defaults to `label`.
//   styles  names the files in styles/ to load before rendering.

export const ROUTES = [
  { path: "live", module: "live", label: "Live" },
  { path: "events/:id", module: "event", parent: "live", title: "Sighting", styles: ["event"] },

  { path: "alerts", module: "alerts", label: "Alerts", styles: ["rules"] },

  { path: "people", module: "people", label: "People", styles: ["people"] },
  { path: "people/:id", module: "person", parent: "people", title: "Person", styles: ["people"] },

  { path: "strangers", module: "strangers", label: "Strangers" },
  { path: "strangers/:id", module: "stranger", parent: "strangers", title: "Stranger", styles: ["search"] },
  { path: "search", module: "search", label: "Search", styles: ["search"] },

  { path: "presence", module: "presence", label: "Presence", styles: ["presence"] },
  { path: "attendance", module: "attendance", parent: "presence", title: "Attendance", styles: ["presence"] },

  { path: "rules", module: "rules", label: "Rules", styles: ["rules"] },

  { path: "nodes", module: "nodes", label: "Nodes" },

  { path: "stats", module: "stats", label: "Stats", title: "Rate and accuracy", styles: ["plots"] },

  { path: "integrations", module: "integrations", label: "Integrations", styles: ["rules"] },
];

/** The route for `path` and its parameters. An unknown path gives the first route. */
export function matchRoute(path) {
  for (const route of ROUTES) {
    const match = path.match(new RegExp(`^${route.path.replace(/:(\w+)/g, "(?<$1>\\d+)")}/?$`));
    if (match) return { route, pathParams: { ...match.groups } };
  }
  return { route: ROUTES[0], pathParams: {} };
}
