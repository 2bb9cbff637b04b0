// How the tables' cells look. React shows every name as text.
(() => {
  "use strict";
  const { xtrace } = window;
  const functions = (window.dashAgGridFunctions ||= {});
  const components = (window.dashAgGridComponentFunctions ||= {});
  const h = (...parts) => window.React.createElement(...parts);
  const [CELL_PADDING, SWATCH, TWIST] = [7, 15, 15]; // pixels

  const scaled = (value, units) => {
    const power = Math.min(Math.max(Math.floor(Math.log10(value || 1) / 3), 0), units.length - 1);
    return `${Number((value / 1000 ** power).toPrecision(3))} ${units[power]}`;
  };
  // Memory, with the digits and units of the command line.
  const size = (bytes) => {
    const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
    const value = bytes / 1024 ** power;
    return `${Number(value < 100 ? value.toFixed(2) : value.toPrecision(4))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
  };
  const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
  const FORMATS = {
    time: (us) => (us ? xtrace.duration(us) : "0"),
    change: (us) => (us ? xtrace.duration(us, true) : "0"),
    percent,
    size,
    id: String,
    integer: (number) => String(number).replace(/\B(?=(\d{3})+$)/g, ","), // Intl is slow to start
    bytes: (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"]),
    bandwidth: (bytes) => scaled(bytes, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]),
    flops: (flops) => scaled(flops, ["", "k", "M", "G", "T", "P"]),
  };
  functions.xtraceFormat = (kind, value) => (value == null ? "n/a" : FORMATS[kind](value));

  // One for all tables, as each new theme has the browser work out every style again.
  let shared = null;
  functions.xtraceTheme = (theme) =>
    (shared ||= theme.withParams({
      accentColor: "var(--accent)",
      backgroundColor: "var(--card)",
      foregroundColor: "var(--text)",
      borderColor: "var(--line)",
      browserColorScheme: "inherit",
      cellHorizontalPadding: CELL_PADDING,
      fontFamily: "inherit",
      fontSize: 12,
      dataFontSize: 12,
      headerBackgroundColor: "var(--card)",
      headerColumnResizeHandleColor: "transparent",
      headerFontSize: 11,
      headerFontWeight: 600,
      headerTextColor: "var(--muted)",
      iconSize: 12,
      rowBorder: { color: "var(--faint-line)" },
      rowHoverColor: "var(--hover)",
      spacing: 4,
      wrapperBorder: false,
      wrapperBorderRadius: 0,
    }));

  const swatch = (background) => h("span", { className: "swatch", style: { background } });

  // The width of a column, which is drawn again when that changes.
  function useWidth(column) {
    const [width, setWidth] = window.React.useState(column.getActualWidth());
    window.React.useEffect(() => {
      const changed = () => setWidth(column.getActualWidth());
      changed();
      column.addEventListener("widthChanged", changed);
      return () => column.removeEventListener("widthChanged", changed);
    }, [column]);
    return width - 2 * CELL_PADDING - 2;
  }
  const named = (text) => h("span", { className: "name" }, text);

  // For each table, its modules by their last name.
  const byLastName = new WeakMap();
  const lastName = (path) => path.slice(path.lastIndexOf("/") + 1);
  function namesakes(api, path) {
    const rows = api.getGridOption("rowData");
    if (!byLastName.has(rows)) {
      const groups = new Map();
      for (const { module } of rows) groups.set(lastName(module), (groups.get(lastName(module)) || new Set()).add(module));
      byLastName.set(rows, groups);
    }
    return byLastName.get(rows).get(lastName(path));
  }

  const leadingTo = (changes, kind = "") => ({ className: `cell pointer ${kind}`, "data-go": JSON.stringify(changes) });

  components.Path = ({ value, column }) => h("span", { className: "cell" }, named(xtrace.fitPath(value || "", useWidth(column))));

  components.Line = ({ value, column }) =>
    h("span", value ? leadingTo({ line: value }) : null, named(xtrace.fitPath(value || "", useWidth(column))));

  components.ModuleName = ({ value, data, column, api }) =>
    h(
      "span",
      leadingTo({ view: "modules", node: value }),
      swatch(data.colour),
      named(xtrace.fitPath(value, useWidth(column) - SWATCH, namesakes(api, value))),
    );

  components.OpName = ({ value, data, column }) =>
    h(
      "span",
      data.op ? leadingTo({ op: data.exact_op ?? data.op, op_program: data.program }, "link") : null,
      named(xtrace.fitPath(value || "", useWidth(column))),
    );

  components.What = ({ data }) =>
    h(
      "span",
      { className: "cell what", title: [data.category, data.shape].filter(Boolean).join(", ") },
      h("span", null, data.kind ?? data.category),
      h("span", { className: "name" }, data.shape),
    );

  components.PhaseName = ({ value }) => h("span", { className: "cell" }, swatch(`var(--${value})`), value);

  components.Status = ({ value }) => h("span", { className: `status ${value}` }, value);

  components.ShareBar = ({ value, data }) => {
    const style = { width: `${100 * Math.min(value || 0, 1)}%`, background: data.colour || "var(--accent)" };
    return h(
      "span",
      { className: "cell share" },
      h("span", { className: "meter" }, h("span", { style })),
      functions.xtraceFormat("percent", value),
    );
  };

  components.TreeName = ({ value, data, column }) => {
    const { tree } = xtrace;
    const indent = 11 * Math.min(data.depth, 12);
    const room = useWidth(column) - indent - TWIST - SWATCH;
    const name = xtrace.fitName(lastName(value), room, tree.isChosen(value) ? "600 12px" : "12px");
    const twist = !tree.hasChildren(value) ? "" : tree.isOpen(value) ? "open" : "closed";
    const marks = `${tree.isChosen(value) ? "chosen" : ""} ${tree.matches(value) ? "match" : ""}`;
    return h(
      "span",
      { className: `cell tree-name ${marks}`, style: { paddingLeft: indent } },
      h("span", { className: `twist ${twist}` }),
      swatch(data.colour),
      named(name),
    );
  };
})();
