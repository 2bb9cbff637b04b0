// Shortens names to the room that they have, and keeps what tells them apart.
(() => {
  "use strict";
  const { xtrace } = window;
  const pen = document.createElement("canvas").getContext("2d");
  const LONGEST = 400; // letters; no place has room for more
  let family = null;
  let font = null;

  xtrace.textWidth = (text, style) => {
    family ||= getComputedStyle(document.body).fontFamily;
    if (style !== font) pen.font = `${(font = style)} ${family}`;
    return pen.measureText(text).width;
  };

  // Loses its middle: siblings share their start as often as their end.
  xtrace.fitName = (name, pixels, style = "12px") => {
    const fits = (text) => xtrace.textWidth(text, style) <= pixels;
    if (name.length <= LONGEST && fits(name)) return name;
    const cut = (letters) => `${name.slice(0, Math.floor(0.4 * letters))}…${name.slice(-Math.ceil(0.6 * letters))}`;
    let [low, high] = [0, Math.min(name.length - 1, LONGEST)];
    while (low < high) {
      const letters = Math.ceil((low + high) / 2);
      if (fits(cut(letters))) low = letters;
      else high = letters - 1;
    }
    return low ? cut(low) : "";
  };

  // The depths of the levels that tell a path from others with the same last name.
  function tellingLevels(levels, others) {
    const telling = new Set([levels.length - 1]);
    for (const other of others) {
      const theirs = other.split("/");
      const depth = levels.findLastIndex((level, at) => level !== theirs[at + theirs.length - levels.length]);
      if (depth >= 0) telling.add(depth);
    }
    return telling;
  }

  // Loses whole levels from its start, but not those that tell it from its `namesakes`.
  xtrace.fitPath = (path, pixels, namesakes = []) => {
    const fits = (text) => text.length <= LONGEST && xtrace.textWidth(text, "12px") <= pixels;
    if (fits(path)) return path;
    const levels = path.split("/");
    const telling = tellingLevels(levels, namesakes);
    const joined = (kept) => kept.filter((level, at) => level !== "…" || kept[at - 1] !== "…").join("/");
    for (let first = 1; first < levels.length; first++) {
      const text = joined(levels.map((level, at) => (at >= first || telling.has(at) ? level : "…")));
      const found = [text, text.replace(/^…\//, "")].find(fits);
      if (found) return found;
    }
    const kept = levels.filter((_, at) => telling.has(at));
    return kept.map((level) => xtrace.fitName(level, pixels / kept.length - (kept.length > 1 ? 8 : 0))).join(" … ");
  };
})();
