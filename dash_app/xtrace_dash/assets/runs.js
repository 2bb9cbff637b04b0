// The lists of runs, which the server looks through again whenever the user comes to one.
(() => {
  "use strict";
  const { xtrace } = window;
  const setProps = (id, props) => window.dash_clientside.set_props(id, props);
  const LISTS = ".field-run, .field-base";
  const entry = (map, name) => (Object.hasOwn(map, name) ? map[name] : "");
  let runs = null;
  let asking = null;

  async function ask() {
    const found = await xtrace.fetch("runs").catch(() => runs); // the next view says what is wrong
    if (JSON.stringify(found) === JSON.stringify(runs)) return;
    runs = found;
    for (const id of ["control-run", "control-base"]) setProps(id, { options: runs.options });
    xtrace.runs.show();
  }
  const refresh = () => (asking ||= ask().finally(() => (asking = null)));
  const resolved = (name) => (Object.hasOwn(runs.bases, name) ? name : entry(runs.aliases, name) || name);

  xtrace.runs = {
    async start() {
      runs = JSON.parse(document.getElementById("app").dataset.runs);
      const { run, base } = xtrace.state();
      if ([run, base].some((name) => name && !Object.hasOwn(runs.bases, resolved(name)))) await refresh();
    },

    // Names the runs, so that the address means the same when there are newer ones.
    pin(state) {
      if (!runs) return;
      state.run = resolved(state.run) || runs.first;
      state.base = resolved(state.base);
      if (state.view === "compare") state.base ||= entry(runs.bases, state.run);
    },

    show() {
      for (const key of ["run", "base"]) setProps(`control-${key}`, { value: resolved(xtrace.state()[key]) || null });
    },
  };

  // A list empties itself when the address names a run that it lacks. The page says so.
  xtrace.runChosen = (key, name) => {
    if (name && name !== resolved(xtrace.state()[key])) xtrace.controlChanged(key, name);
  };

  for (const type of ["pointerover", "pointerdown", "focusin"]) {
    document.addEventListener(type, ({ target, relatedTarget }) => {
      if (runs && target.closest?.(LISTS) && !relatedTarget?.closest?.(LISTS)) refresh();
    });
  }
})();
