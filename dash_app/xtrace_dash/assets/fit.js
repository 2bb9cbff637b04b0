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

  // Loses whole levels from its start.
  xtrace.fitPath = (path, pixels, style = "12px") => {
    const levels = path.split("/");
    for (let first = 0; first < levels.length; first++) {
      const text = (first ? "…/" : "") + levels.slice(first).join("/");
      if (text.length <= LONGEST && xtrace.textWidth(text, style) <= pixels) return text;
    }
    return xtrace.fitName(levels.at(-1), pixels, style);
  };
})();
