// The tab's state, which is its URL, and helpers for the other scripts. Loaded first, by name.
(() => {
  "use strict";
  const FILTERS = ["core", "step", "phase", "module", "program", "series"];
  const PAGE_KEYS = ["view", "run", "base", "at", "stack", "capacity", "line", "advice", "history", ...FILTERS];
  const OP_KEYS = ["op", "op_program"];
  const VIEWS = ["overview", "modules", "timeline", "cores", "compare", "memory"];
  const xtrace = (window.xtrace = { VIEWS, NO_OP: { op: "", op_program: "" } });
  const root = document.documentElement;
  const setProps = (id, props) => window.dash_clientside.set_props(id, props);
  let shown = null; // the state that the page was last asked for
  let opener = null; // what had the focus before the panel of an op
  let turn = 0; // counts the requests for a view, or for another module in it
  let pageTurn = 0; // that of the last request for a whole view

  function addressOf(search) {
    const text = String(search).replaceAll("%2C", ",").replaceAll("%2F", "/");
    return location.pathname + (text && `?${text}`);
  }

  // Someone may have appended "?op=…" to the printed address, which has a query already.
  const given = new URLSearchParams(location.search.replace(/(token=\w+)\?/, "$1&"));
  if (given.has("token")) {
    // The token has set a cookie. A frame may have no cookies, and its address is not on show.
    if (window === window.top && navigator.cookieEnabled) given.delete("token");
    history.replaceState(null, "", addressOf(given));
  }

  if (!given.has("view") && given.has("node")) {
    given.set("view", "modules"); // the only view that has a chosen module
    history.replaceState(null, "", addressOf(given));
  }

  xtrace.state = () => Object.fromEntries(new URLSearchParams(location.search));
  xtrace.view = () => (VIEWS.includes(xtrace.state().view) ? xtrace.state().view : "overview");

  // Changes parts of the URL. An empty value removes its part.
  xtrace.go = (changes, { replace = false } = {}) => {
    const before = xtrace.state();
    const next = { ...before, ...changes };
    if (changes.run && changes.run === before.base && !("base" in changes)) next.base = "";
    xtrace.runs.pin(next);
    const changed = (...keys) => keys.some((key) => key in changes && (next[key] || "") !== (before[key] || ""));
    const moved = changed("run", "step", "series");
    if (moved && !("t" in changes)) next.t = "";
    if ((next.run || "") !== (before.run || "") && !("span" in changes)) next.span = "";
    const left = ["run", "view"].some((key) => key in changes);
    if (left && !("op" in changes)) Object.assign(next, xtrace.NO_OP);
    if ((moved || "program" in changes) && !("at" in changes)) next.at = "";
    // The list of ops keeps to one line or one piece of advice, whose position holds only under these filters.
    const isNewList = "node" in changes || changed("run", "view", "line", "advice");
    if (isNewList && !("line" in changes)) next.line = "";
    if ((isNewList || changed(...FILTERS)) && !("advice" in changes)) next.advice = "";
    const search = new URLSearchParams(Object.entries(next).filter(([, value]) => value));
    if (String(search) === String(new URLSearchParams(before))) return;
    history[replace ? "replaceState" : "pushState"](null, "", addressOf(search));
    follow();
  };

  function follow() {
    if (!shown) return;
    const state = xtrace.state();
    const differs = (key) => (state[key] || "") !== (shown[key] || "");
    const isNewPage = PAGE_KEYS.some(differs);
    const isNewNode = differs("node");
    const isNewOp = OP_KEYS.some(differs);
    shown = state;
    window.dispatchEvent(new Event("xtrace-address"));
    if (isNewPage) xtrace.complain();
    if (isNewOp || (isNewPage && state.op)) showOp(state);
    if (isNewOp) moveFocus(state);
    if (isNewPage) {
      showControls(state);
      setProps("query", { data: wholePage(state) });
    } else if (isNewNode && (xtrace.view() === "modules" || document.querySelector(".page-untimed"))) {
      // Until the page that was last asked for has arrived, ask for all of it again.
      const hasArrived = document.querySelector(`.page-modules[data-turn="${pageTurn}"]`);
      if (hasArrived) setProps("chosen", { data: { ...state, turn: ++turn } });
      else setProps("query", { data: wholePage(state) });
      xtrace.tree.reveal();
    }
  }

  const wholePage = (state) => ({ ...state, turn: (pageTurn = ++turn) });
  xtrace.isLastTurn = (asked) => Number(asked) === turn;

  function showOp(state) {
    root.dataset.hasOp = Boolean(state.op);
    document.querySelector(".op-body")?.scrollTo(0, 0);
    setProps("opened", { data: state });
  }

  // Into the panel of an op, and back to where it was opened from.
  function moveFocus(state) {
    const panel = document.getElementById("op-panel");
    if (!state.op) return opener?.focus({ preventScroll: true });
    if (!panel.contains(document.activeElement)) opener = document.activeElement;
    panel.focus({ preventScroll: true });
  }

  function showControls(state) {
    const phases = (state.phase || "").split(",");
    root.dataset.page = xtrace.view();
    root.dataset.filtered = FILTERS.some((key) => state[key]);
    for (const tab of document.querySelectorAll("[data-view]")) {
      tab.setAttribute("aria-current", tab.dataset.view === xtrace.view());
    }
    for (const chip of document.querySelectorAll("[data-phase]")) {
      chip.setAttribute("aria-pressed", phases.includes(chip.dataset.phase));
    }
    for (const { dataset } of document.querySelectorAll("[data-field]")) {
      setProps(`control-${dataset.field}`, { value: state[dataset.field] || "" });
    }
    xtrace.runs.show();
    document.title = `${state.run} · ${xtrace.view()} · xtrace`;
  }

  xtrace.start = async () => {
    while (!document.getElementById("clear")) await new Promise((done) => setTimeout(done, 10));
    await xtrace.runs.start();
    xtrace.go({}, { replace: true });
    shown = xtrace.state();
    showControls(shown);
    if (shown.op) showOp(shown);
    window.addEventListener("popstate", follow);
    return wholePage(shown);
  };

  xtrace.controlChanged = (key, value) => {
    const text = value.trim();
    if (shown && text !== (xtrace.state()[key] || "").trim()) xtrace.go({ [key]: text });
  };

  // The address of one of our own routes, under the tab's run and filters.
  xtrace.url = (route, extra = {}) => {
    const prefix = JSON.parse(document.getElementById("_dash-config").textContent).requests_pathname_prefix;
    const parts = Object.entries({ ...xtrace.state(), token: "", ...extra }).filter(([, v]) => v !== "" && v != null);
    return `${prefix}api/${route}?${new URLSearchParams(parts)}`;
  };

  xtrace.fetch = async (route, extra, options) => {
    const reply = await xtrace.request(xtrace.url(route, extra), options);
    if (!reply) throw new Error("The server does not answer. Start xtrace view again, then reload.");
    const body = await reply.json().catch(() => ({}));
    if (!reply.ok) throw new Error(body.error || `The server failed (${reply.status}). See its terminal.`);
    return body;
  };

  // Children that are strings become text, never markup.
  xtrace.element = (tag, props = {}, ...children) => {
    const made = Object.assign(document.createElement(tag), props);
    made.append(...children.filter((child) => child != null));
    return made;
  };

  // The same units and digits as the command line: `time_unit` and `duration` in wording.py.
  xtrace.timeUnit = (size) =>
    size >= 999500 ? [1e6, "s"] : size >= 999.5 ? [1e3, "ms"] : size > 0 && size < 0.1 ? [1e-3, "ns"] : [1, "us"];
  xtrace.duration = (us, signed = false) => {
    const size = Math.abs(us);
    const [scale, unit] = xtrace.timeUnit(size);
    const value = size / scale;
    const digits = value >= 99.95 || !value ? 0 : value >= 9.995 ? 1 : 2;
    return `${us < 0 ? "-" : signed ? "+" : ""}${value.toFixed(digits)} ${unit}`;
  };

  const remembered = (theme) => {
    try {
      if (theme) localStorage.setItem("xtrace-theme", theme);
      return localStorage.getItem("xtrace-theme");
    } catch {
      return theme; // a notebook's frame may have no storage
    }
  };
  const system = matchMedia("(prefers-color-scheme: dark)");
  const setTheme = (theme) => {
    root.dataset.theme = theme || (system.matches ? "dark" : "light");
    window.dispatchEvent(new Event("xtrace-theme"));
  };
  xtrace.toggleTheme = () => setTheme(remembered(root.dataset.theme === "dark" ? "light" : "dark"));
  system.addEventListener("change", () => setTheme(remembered()));
  setTheme(remembered());
})();
